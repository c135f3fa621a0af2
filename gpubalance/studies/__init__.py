"""Studies and the gate: many runs, stored as they end, with statistics."""
