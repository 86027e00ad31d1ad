apiVersion: v1
kind: ConfigMap
metadata:
  name: streamrank
data:
  STREAMRANK_LOG: kafka://kafka.example.org:9092/streamrank
  # Behind an ingress, name its addresses. Otherwise all its clients share one rate limit.
  # FORWARDED_ALLOW_IPS: 10.0.0.0/16
