"""The adapters: the core's ports, implemented with real tools and services."""
