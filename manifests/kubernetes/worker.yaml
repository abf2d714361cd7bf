apiVersion: v1
kind: ServiceAccount
metadata:
  name: driftgate-worker-prod
  namespace: driftgate
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftgate-worker-prod
  namespace: driftgate
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: driftgate
      app.kubernetes.io/component: worker-prod
  template:
    metadata:
      labels:
        app.kubernetes.io/name: driftgate
        app.kubernetes.io/component: worker-prod
    spec:
      serviceAccountName: driftgate-worker-prod
      automountServiceAccountToken: true
      # Keep this above `drain` plus two minutes.
      terminationGracePeriodSeconds: 180
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: driftgate
        image: driftgate
        args: [serve, --worker-only, --environment, prod]
        # Named, so that no pod starts without it.
        env:
        - name: DRIFTGATE_DIGEST_KEY
          valueFrom:
            secretKeyRef: {name: driftgate-shared, key: DRIFTGATE_DIGEST_KEY}
        envFrom:
        - secretRef: {name: driftgate-shared}
        - secretRef: {name: driftgate-worker-prod}
        ports:
        - {name: http, containerPort: 8080}
        startupProbe:
          httpGet: {path: /healthz, port: http}
          periodSeconds: 5
          failureThreshold: 60
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          timeoutSeconds: 5
        resources:
          requests: {cpu: 250m, memory: 2Gi}
          limits: {memory: 2Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: config, mountPath: /etc/driftgate, readOnly: true}
        - {name: state, mountPath: /var/lib/driftgate}
        - {name: tmp, mountPath: /tmp}
      volumes:
      - name: config
        configMap: {name: driftgate}
      - name: state
        emptyDir: {}
      # Plans can hold secrets, so they stay off the node's disk. This counts towards the memory limit.
      - name: tmp
        emptyDir: {medium: Memory, sizeLimit: 512Mi}
