"""The interval model, in CP-SAT."""
