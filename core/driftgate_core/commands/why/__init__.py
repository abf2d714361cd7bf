"""The parts of the `why` verb."""
