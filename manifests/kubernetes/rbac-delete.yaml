# Lets the worker delete what has left the manifests, replace an object, and revert a creation.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: driftgate-delete
  namespace: shop
rules:
# The same kinds as in rbac.yaml.
- apiGroups: [apps]
  resources: [deployments]
  verbs: [delete]
- apiGroups: [""]
  resources: [configmaps, services]
  verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: driftgate-delete
  namespace: shop
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: driftgate-delete
subjects:
- kind: ServiceAccount
  name: driftgate-worker-prod
  namespace: driftgate
