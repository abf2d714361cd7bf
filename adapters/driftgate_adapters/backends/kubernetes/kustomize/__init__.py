"""Writing live values into a Kustomize overlay."""
