# The API and the pages. Put an ingress with TLS in front of it: tokens travel in headers.
apiVersion: v1
kind: Service
metadata:
  name: streamrank
spec:
  selector: {app.kubernetes.io/name: streamrank, app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 8090, targetPort: http}
---
# Lists every pod for Prometheus, those that are catching up included.
apiVersion: v1
kind: Service
metadata:
  name: streamrank-metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: streamrank}
  ports:
    - {name: http, port: 8090, targetPort: http}
