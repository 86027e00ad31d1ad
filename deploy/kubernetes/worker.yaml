# Workers share the log's partitions and keep nothing on disk. They serve HTTP for probes and metrics,
# and with only the reader's token nobody can write through them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamrank-worker
spec:
  replicas: 2
  # A new worker is ready once it has caught up, which can take a replay of the whole log.
  progressDeadlineSeconds: 3600
  selector:
    matchLabels: {app.kubernetes.io/name: streamrank, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: streamrank, app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      # They would add STREAMRANK_* variables of their own.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: streamrank
          args: [run, --partitions, "4"]
          envFrom:
            - configMapRef: {name: streamrank}
            - secretRef: {name: streamrank-kafka, optional: true}
          env:
            - name: STREAMRANK_READER_TOKEN
              valueFrom:
                secretKeyRef: {name: streamrank-tokens, key: reader}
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
          # Memory grows with the events of its partitions: see docs/performance.md.
          resources:
            requests: {cpu: "1", memory: 1Gi}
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
