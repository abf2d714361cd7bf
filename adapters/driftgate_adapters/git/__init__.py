"""Code that lives in a git repository."""
