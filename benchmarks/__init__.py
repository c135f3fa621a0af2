"""Measurements behind the figures in docs/. Run them from the checkout with `python -m`."""
