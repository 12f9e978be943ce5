apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fewhop
  labels: &labels {app.kubernetes.io/name: fewhop, app.kubernetes.io/component: server}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: *labels
