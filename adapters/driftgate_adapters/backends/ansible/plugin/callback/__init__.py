"""Ansible takes every other file in this folder for a callback."""
