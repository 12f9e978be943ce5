apiVersion: apps/v1
kind: Deployment
metadata:
  name: fewhop
  labels: &labels {app.kubernetes.io/name: fewhop, app.kubernetes.io/component: server}
spec: # with no replicas, which the autoscaler owns
  selector:
    matchLabels: *labels
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: *labels
    spec:
      # FEWHOP_DRAIN, then up to 20 seconds for requests that have begun, and 5 to spare.
      terminationGracePeriodSeconds: 35
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: *labels
      # Or the Service would set FEWHOP_PORT to tcp://..., which is not a port.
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
          image: fewhop-serve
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
        - name: server
          image: fewhop-serve
          args: [serve, /models] # which is empty: the graph and the release come from the store
          ports:
            - {name: http, containerPort: 8000}
          env:
            - name: FEWHOP_STORE
              valueFrom: {secretKeyRef: {name: fewhop, key: store}}
            - {name: FEWHOP_CACHE_DIR, value: /cache}
            - {name: NUMBA_CACHE_DIR, value: /cache/numba}
            - name: FEWHOP_API_KEY
              valueFrom: {secretKeyRef: {name: fewhop, key: api-key}}
            - name: FEWHOP_READ_KEY
              valueFrom: {secretKeyRef: {name: fewhop, key: read-key}}
            - {name: FEWHOP_NO_SEED, value: "1"}
            - {name: FEWHOP_LOG_FORMAT, value: json}
            # Proxies learn late that a pod is stopping. This does the work of a preStop sleep, and
            # also fails /readyz for load balancers that probe the pods themselves.
            - {name: FEWHOP_DRAIN, value: "10"}
            # Without it there is no alert on agreement with the teacher.
            - {name: FEWHOP_SHADOW, value: "0.01"}
          resources: # one worker, so one core. A CPU limit would throttle it in mid-request.
            requests: {cpu: "1", memory: 2Gi, ephemeral-storage: 2Gi}
            limits: {memory: 2Gi}
          startupProbe: # the port opens once the graph is loaded and the models are warm
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 3
          livenessProbe: # patient, since a restart under overload makes the overload worse
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: cache, mountPath: /cache}
            - {name: data, mountPath: /cache/rescued, subPath: rescued}
            - {name: data, mountPath: /data} # so that fewhop erase reaches the model folder
            - {name: tmp, mountPath: /tmp}
          securityContext: *confined
          terminationMessagePolicy: FallbackToLogsOnError
