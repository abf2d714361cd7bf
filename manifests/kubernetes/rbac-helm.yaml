# For `helm` targets. Helm keeps a release in Secrets, so the worker can then read and change every
# Secret in the namespace. An upgrade that drops an object also needs rbac-delete.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: driftgate-helm
  namespace: shop
rules:
# Scans, fixes of the release's objects, and `watch = true`.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
# Only for upgrades and rollbacks, which add a revision and drop the oldest.
- apiGroups: [""]
  resources: [secrets]
  verbs: [create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: driftgate-helm
  namespace: shop
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: driftgate-helm
subjects:
- kind: ServiceAccount
  name: driftgate-worker-prod
  namespace: driftgate
