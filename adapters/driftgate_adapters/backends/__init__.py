"""One backend for each kind of target."""
