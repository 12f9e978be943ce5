# What must outlive a pod: model/, the folder that filled the store, and rescued/, where a server
# saves a graph that the store has lost.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fewhop
  labels: {app.kubernetes.io/name: fewhop}
spec:
  # Set storageClassName if pods on several nodes cannot share the default class.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
