"""Opening, superseding and closing proposals."""
