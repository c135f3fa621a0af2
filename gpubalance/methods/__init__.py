"""The table of methods, users' functions, and how each is run and judged."""
