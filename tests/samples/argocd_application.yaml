# A made-up application with the parts that the stand-in leaves out: an owner, a plugin as its
# source, a destination by name, a history and a finished operation.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop-preview
  namespace: argocd
  uid: 0b7c1c52-5d0e-4f0a-9a55-6f1d2c3b4a59
  resourceVersion: "48113"
  generation: 31
  creationTimestamp: "2025-01-02T08:00:00Z"
  annotations:
    argocd.argoproj.io/compare-options: ServerSideDiff=true
    example.com/empty: ""
  labels: {team: shop}
  finalizers: [resources-finalizer.argocd.argoproj.io]
  ownerReferences:
    - {apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, name: shops, controller: true}
spec:
  project: retail
  destination: &destination {name: north, namespace: shop}
  source: &source
    repoURL: https://git.example.com/shop.git
    path: deploy/preview
    targetRevision: preview
    plugin:
      name: render
      env:
        - {name: VALUES, value: "replicas: 2\nregion: north\n"}
        - {name: FLAGS, value: ""}
  syncPolicy:
    retry: &retry {limit: 4, backoff: {duration: 10s, factor: 3, maxDuration: 2m}}
    syncOptions: [CreateNamespace=true, ApplyOutOfSyncOnly=true, ServerSideApply=true]
status:
  controllerNamespace: argocd
  sourceType: Plugin
  reconciledAt: "2025-01-07T02:58:00Z"
  health: {status: Healthy}
  summary: {images: ["shop:2.4"]}
  sync:
    status: Synced
    revision: v2
    comparedTo: {destination: *destination, source: *source}
  resources:
    - {version: v1, kind: Service, namespace: shop, name: web, status: Synced, health: {status: Healthy}}
    - {group: apps, version: v1, kind: Deployment, namespace: shop, name: web, status: Synced, health: {status: Healthy}}
  history:
    - {id: 8, revision: v1, source: *source, deployStartedAt: "2025-01-05T10:00:00Z", deployedAt: "2025-01-05T10:00:04Z"}
    - {id: 9, revision: v2, source: *source, deployStartedAt: "2025-01-06T10:00:00Z", deployedAt: "2025-01-06T10:00:03Z"}
  operationState:
    phase: Succeeded
    message: successfully synced (all tasks run)
    startedAt: "2025-01-06T10:00:00Z"
    finishedAt: "2025-01-06T10:00:03Z"
    operation:
      initiatedBy: {username: ana@example.com}
      retry: *retry
      sync: {revision: v2, syncOptions: [ServerSideApply=true], syncStrategy: {hook: {}}}
    syncResult:
      revision: v2
      source: *source
      resources:
        - {group: "", version: v1, kind: Service, namespace: shop, name: web, status: Synced, hookPhase: Running, syncPhase: Sync}
        - {group: apps, version: v1, kind: Deployment, namespace: shop, name: web, status: Synced, hookPhase: Running, syncPhase: Sync}
