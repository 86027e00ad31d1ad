# Gateways keep no state of their own. Until a worker has created the log, they exit and are started again.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamrank-gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: streamrank, app.kubernetes.io/component: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamrank, app.kubernetes.io/component: gateway}
    spec:
      automountServiceAccountToken: false
      # They would add STREAMRANK_* variables of their own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: streamrank
          args: [gateway]
          envFrom:
            - configMapRef: {name: streamrank}
            - secretRef: {name: streamrank-kafka, optional: true}
          env:
            - name: STREAMRANK_READER_TOKEN
              valueFrom:
                secretKeyRef: {name: streamrank-tokens, key: reader}
            - name: STREAMRANK_VOTER_TOKEN
              valueFrom:
                secretKeyRef: {name: streamrank-tokens, key: voter}
            - name: STREAMRANK_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: streamrank-tokens, key: admin}
          ports:
            - {name: http, containerPort: 8090}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # A board's history and records are replays, which need as much memory as a worker: see docs/performance.md.
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: kafka-files, mountPath: /etc/streamrank/kafka, readOnly: true}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: kafka-files
          secret: {secretName: streamrank-kafka-files, optional: true}
