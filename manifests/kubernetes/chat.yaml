apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftgate-chat
  namespace: driftgate
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: driftgate
      app.kubernetes.io/component: chat
  template:
    metadata:
      labels:
        app.kubernetes.io/name: driftgate
        app.kubernetes.io/component: chat
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/component: chat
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
        args: [serve, --chat-only]
        # Named, so that no pod starts without it.
        env:
        - name: DRIFTGATE_DIGEST_KEY
          valueFrom:
            secretKeyRef: {name: driftgate-shared, key: DRIFTGATE_DIGEST_KEY}
        envFrom:
        - secretRef: {name: driftgate-shared}
        - secretRef: {name: driftgate-chat}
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
        # Not /readyz: alerts and pushes must still arrive while Slack or Discord is down.
        readinessProbe:
          httpGet: {path: /readyz/webhooks, port: http}
          timeoutSeconds: 5
        resources:
          requests: {cpu: 50m, memory: 256Mi}
          limits: {memory: 512Mi}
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
      - name: tmp
        emptyDir: {medium: Memory, sizeLimit: 16Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: driftgate
  namespace: driftgate
spec:
  selector:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/component: chat
  ports:
  - {name: http, port: 80, targetPort: http}
