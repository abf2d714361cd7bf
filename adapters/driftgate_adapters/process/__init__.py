"""Running other programs, and cleaning up after them."""
