apiVersion: v1
kind: Service
metadata:
  name: fewhop
  labels: &labels {app.kubernetes.io/name: fewhop, app.kubernetes.io/component: server}
spec:
  selector: *labels
  ports:
    - {name: http, port: 80, targetPort: http, appProtocol: http}
