"""Writing what was added by hand into the code."""
