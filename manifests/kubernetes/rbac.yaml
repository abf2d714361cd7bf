# One Role and one RoleBinding for each namespace that the worker watches.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: driftgate
  namespace: shop
rules:
# The kinds that your manifests declare. A scan is a dry run, so it needs the same verbs as a fix.
# list and watch are for `watch = true`.
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, patch, create, list, watch]
- apiGroups: [""]
  resources: [configmaps, services]
  verbs: [get, patch, create, list, watch]
# Symptoms, autoscalers, the blast radius and earlier revisions.
- apiGroups: [""]
  resources: [pods, services]
  verbs: [list]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets, replicasets, controllerrevisions]
  verbs: [list]
- apiGroups: [batch]
  resources: [cronjobs]
  verbs: [list]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list]
- apiGroups: [keda.sh]
  resources: [scaledobjects]
  verbs: [list]
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [list]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list]
# For `why`. It names any of these that is missing, and answers without that part.
- apiGroups: [""]
  resources: [events]
  verbs: [list]
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list]
# With this too, `why` hides the values of a pod's Secrets in its log, whatever they look like.
# - apiGroups: [""]
#   resources: [secrets]
#   verbs: [get]
# Only for clear-evicted and clear-completed.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: driftgate
  namespace: shop
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: driftgate
subjects:
- kind: ServiceAccount
  name: driftgate-worker-prod
  namespace: driftgate
