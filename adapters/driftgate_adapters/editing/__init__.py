"""Changing the text of source files, in a private copy of their folder."""
