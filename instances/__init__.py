"""The problem: jobs, nodes, and where they come from."""
