# Create the namespace and its secrets first: see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streamrank
resources: [config.yaml, worker.yaml, gateway.yaml, services.yaml, prune.yaml]
images:
  # Build deploy/Dockerfile, push it, and name it here.
  - name: streamrank
    newName: registry.example.org/streamrank
    newTag: 0.2.0
