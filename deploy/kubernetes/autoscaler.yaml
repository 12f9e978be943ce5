apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: fewhop
  labels: {app.kubernetes.io/name: fewhop, app.kubernetes.io/component: server}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: fewhop}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    scaleUp:
      policies: # each new pod reads the whole snapshot from Redis
        - {type: Pods, value: 4, periodSeconds: 30}
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 60}
