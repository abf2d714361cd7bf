"""What driftgate does, step by step, through the ports."""
