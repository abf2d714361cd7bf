"""Loaded by Ansible, in its own interpreter. It can import nothing of driftgate."""
