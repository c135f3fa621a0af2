"""gpubalance"""
