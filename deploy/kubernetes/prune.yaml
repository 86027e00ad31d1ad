# Removes old votes for good, every night. It does nothing until you choose the days and set `suspend: false`.
# See docs/retention.md.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: streamrank-prune
spec:
  suspend: true
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A run that is killed loses nothing else, and the next one finishes its work.
      backoffLimit: 2
      template:
        metadata:
          labels: {app.kubernetes.io/name: streamrank-prune}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: prune
              image: streamrank
              args: [prune, --keep-days, "90", --yes]
              envFrom:
                - configMapRef: {name: streamrank}
                - secretRef: {name: streamrank-kafka, optional: true}
              # It folds one partition at a time.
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
