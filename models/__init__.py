"""Exact models and proven bounds."""
