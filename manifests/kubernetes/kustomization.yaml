# There is no `namespace` here, because it would move the Role out of the namespace that it is for.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- chat.yaml
- worker.yaml
- rbac.yaml
# - rbac-delete.yaml
# - rbac-helm.yaml
configMapGenerator:
- name: driftgate
  namespace: driftgate
  files: [driftgate.toml]
images:
- name: driftgate
  newName: images.example.com/driftgate
  newTag: 0.1.0
