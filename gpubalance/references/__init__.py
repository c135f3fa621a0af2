"""The prover, which narrows an optimum from both sides, and the gaps to what it finds."""
