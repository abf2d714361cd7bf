"""Argo CD applications."""
