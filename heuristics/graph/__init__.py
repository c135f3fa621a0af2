"""The graph heuristic: priced edges, construction and exchanges."""
