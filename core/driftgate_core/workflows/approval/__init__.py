"""People's requests and decisions."""
