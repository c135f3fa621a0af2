"""The compiled fit logic that every heuristic shares."""
