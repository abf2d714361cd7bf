"""Rancher Fleet bundles, which are only observed."""
