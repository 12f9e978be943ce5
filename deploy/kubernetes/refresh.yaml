apiVersion: batch/v1
kind: CronJob
metadata:
  name: fewhop-refresh
  labels: &labels {app.kubernetes.io/name: fewhop, app.kubernetes.io/component: refresh}
spec:
  schedule: "17 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 7
  jobTemplate:
    metadata:
      labels: *labels
    spec:
      activeDeadlineSeconds: 21600
      backoffLimit: 1 # for a crash
      podFailurePolicy:
        rules:
          # 2 is a mistake, 3 a worse release or a hold, and 4 too few labels. Training again until
          # one release happens to pass would defeat the gate.
          - action: FailJob
            onExitCodes: {containerName: refresh, operator: In, values: [2, 3, 4]}
          - action: Ignore # an eviction does not count against backoffLimit
            onPodConditions:
              - {type: DisruptionTarget, status: "True"}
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
            # Numba reads only a cache that it can write to, and compiling takes 20 seconds.
            - name: kernels
              image: fewhop-train
              command: [cp, -r, /var/cache/fewhop/numba, /cache/]
              volumeMounts:
                - {name: cache, mountPath: /cache}
              resources:
                requests: {cpu: 100m, memory: 64Mi}
                limits: {memory: 64Mi}
              securityContext: &confined
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
          containers:
            - name: refresh
              image: fewhop-train
              args: [refresh, /models]
              env:
                - name: FEWHOP_STORE
                  valueFrom: {secretKeyRef: {name: fewhop, key: store}}
                - {name: FEWHOP_CACHE_DIR, value: /cache}
                - {name: NUMBA_CACHE_DIR, value: /cache/numba}
                - {name: HOME, value: /tmp}
                - name: OMP_NUM_THREADS # or torch starts a thread for each core of the node
                  valueFrom: {resourceFieldRef: {resource: requests.cpu}}
              resources:
                requests: {cpu: "4", memory: 8Gi, ephemeral-storage: 4Gi}
                limits: {memory: 8Gi}
              volumeMounts:
                - {name: cache, mountPath: /cache}
                - {name: data, mountPath: /cache/rescued, subPath: rescued}
                - {name: tmp, mountPath: /tmp}
              securityContext: *confined
              terminationMessagePolicy: FallbackToLogsOnError
