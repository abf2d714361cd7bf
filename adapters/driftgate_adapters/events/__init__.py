"""Events from outside that start a scan."""
