# kubectl apply -k deploy/kubernetes, once the Secret exists. See docs/guides/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - volume.yaml
  - fill.yaml
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
  - refresh.yaml
  # - follow.yaml
images: # the Dockerfile's targets, where you pushed them
  - {name: fewhop-serve, newName: example.com/fewhop-serve, newTag: 0.1.0}
  - {name: fewhop-follow, newName: example.com/fewhop-follow, newTag: 0.1.0}
  - {name: fewhop-train, newName: example.com/fewhop-train, newTag: 0.1.0}
