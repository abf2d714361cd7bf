"""Events from outside that start a scan or a look."""
