"""Asking another server, through the database, what this one has no credentials to find out.

A worker answers with a look, a preview or a patch, and a chat server with who an account is.
No question applies anything: a run is claimed and made by the worker alone.
"""
