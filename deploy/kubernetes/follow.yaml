# Keeps the live graph in step with PostgreSQL or Kafka. See docs/guides/kubernetes.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fewhop-follow
  labels: &labels {app.kubernetes.io/name: fewhop, app.kubernetes.io/component: follow}
spec:
  replicas: 2 # one works, and the other waits to take over
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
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
        - {name: source, secret: {secretName: fewhop-source}}
        - {name: data, persistentVolumeClaim: {claimName: fewhop}}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
      initContainers:
        # Numba reads only a cache that it can write to, and compiling takes 20 seconds.
        - name: kernels
          image: fewhop-follow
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
        - name: follow
          image: fewhop-follow
          args: [follow, /models, --graph, /source/graph.toml]
          # args: [follow, /models, --kafka, "kafka:9092", --topic, shop.public.logins=logins, --kafka-config, /source/client.properties]
          ports:
            - {name: metrics, containerPort: 8000}
          env:
            - name: FEWHOP_STORE
              valueFrom: {secretKeyRef: {name: fewhop, key: store}}
            - name: DATABASE_URL # for database = "$DATABASE_URL" in graph.toml
              valueFrom: {secretKeyRef: {name: fewhop-source, key: database, optional: true}}
            - {name: FEWHOP_CACHE_DIR, value: /cache}
            - {name: NUMBA_CACHE_DIR, value: /cache/numba}
            - {name: FEWHOP_LOG_FORMAT, value: json}
          resources: # It holds the graph, as a server does.
            requests: {cpu: 500m, memory: 2Gi, ephemeral-storage: 2Gi}
            limits: {memory: 2Gi}
          # There is no readiness probe: a follower whose source is away must still be scraped.
          startupProbe: # the port opens once the graph is loaded
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: source, mountPath: /source, readOnly: true}
            - {name: cache, mountPath: /cache}
            - {name: data, mountPath: /cache/rescued, subPath: rescued}
            - {name: tmp, mountPath: /tmp}
          securityContext: *confined
          terminationMessagePolicy: FallbackToLogsOnError
