"""Following a value from a resource back to where a person would change it."""
