"""Docker Compose projects, which are only observed."""
