from gpubalance.cli.main import main

main()
