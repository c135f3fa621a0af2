"""What the runs of a study say: statistics and the gate's verdict."""
