# Puts the first graph in a new store. It may run any number of times: it leaves a store that has
# the graph as it is, and fails on one that has lost it.
apiVersion: batch/v1
kind: Job
metadata:
  name: fewhop-fill
  labels: &labels {app.kubernetes.io/name: fewhop, app.kubernetes.io/component: fill}
spec:
  activeDeadlineSeconds: 7200
  backoffLimit: 3 # for a store that is still starting
  ttlSecondsAfterFinished: 600 # while the Job is there, no apply can change its image
  template:
    metadata:
      labels: *labels
    spec:
      restartPolicy: Never
      # Or the Service would set variables whose names begin with FEWHOP_.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: fewhop}}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
      initContainers:
        # The model folder is copied in through this container. See docs/guides/kubernetes.md.
        - name: upload
          image: fewhop-serve
          command: [sh, -c, "until [ -d /data/model ]; do sleep 1; done"]
          volumeMounts:
            - {name: data, mountPath: /data}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 256Mi}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: fill
          image: fewhop-serve
          args: [graph, fill, /data/model]
          env:
            - name: FEWHOP_STORE
              valueFrom: {secretKeyRef: {name: fewhop, key: store}}
            - {name: FEWHOP_CACHE_DIR, value: /cache}
            - {name: NUMBA_CACHE_DIR, value: /cache/numba}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
          securityContext: *confined
          terminationMessagePolicy: FallbackToLogsOnError
