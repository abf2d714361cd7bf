"""`driftgate import`: from another platform's description to a configuration."""
