"""Objects that were removed from the manifests and are still in the cluster."""
