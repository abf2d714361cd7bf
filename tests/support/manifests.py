"""Kubernetes objects that several tests deploy."""

import base64

MARKER, OTHER = "marker-7f3a-in-git", "marker-91bc-by-hand"
SECRET = f"""
apiVersion: v1
kind: Secret
metadata: {{name: db, labels: {{tier: data}}}}
stringData: {{url: {MARKER}}}
data: {{pin: {base64.b64encode(b"4711").decode()}}}
"""
IN_FRONT = """
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: front}
spec:
  rules:
  - host: shop.example.com
    http:
      paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 2, selector: {matchLabels: {app: web}}}
"""
OTHER_KINDS = """
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}
  template:
    metadata: {labels: {app: db}, creationTimestamp: null}
    spec:
      serviceAccountName: db
      hostNetwork: false
      tolerations: [{key: a, operator: Exists}, {key: b, operator: Exists}]
      volumes: [{name: tmp, emptyDir: {}}]
      containers:
      - name: db
        image: db
        ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]
        env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: E, value: ""}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: m, image: m}]}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: 0 3 * * *
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: m, image: m}]}}}}
---
apiVersion: v1
kind: Service
metadata: {name: outer}
spec: {type: LoadBalancer, selector: {app: db}, ports: [{port: 53}]}
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {clusterIP: None, selector: {app: db}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: files}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 0.5Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: lone}
spec: {containers: [{name: c, image: c, resources: {limits: {cpu: 0.5}}}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed}
spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gathered-NAME}
aggregationRule:
  clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]
rules: []
"""
