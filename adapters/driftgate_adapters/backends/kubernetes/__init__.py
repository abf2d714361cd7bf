"""Kubernetes manifests, and what the other kinds that live in a cluster share with them."""
