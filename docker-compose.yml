# The demo stack: `docker compose up`, then http://localhost:8000. See docs/guides/docker.md.
name: fewhop

x-fewhop: &fewhop
  init: true
  user: ${MODEL_USER:-10001:10001} # the files of a model folder are private to its owner
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *fewhop
  build: {context: ., target: serve}
  volumes: ["${MODEL_FOLDER:-models}:/models:ro", "rescued:/var/cache/fewhop/rescued"]
  depends_on:
    redis: {condition: service_healthy}
    fill: {condition: service_completed_successfully}
  restart: unless-stopped
  stop_grace_period: 25s # requests that have begun get 20

x-settings: &settings
  FEWHOP_STORE: redis://redis:6379/0
  FEWHOP_NO_SEED: 1
  # The ports are published on loopback, which a server in a container cannot see. Take this line
  # out if you publish them elsewhere. A key that is set is needed either way.
  FEWHOP_NO_KEY: 1
  FEWHOP_API_KEY: ${FEWHOP_API_KEY:-}
  FEWHOP_READ_KEY: ${FEWHOP_READ_KEY:-}
  FEWHOP_ALLOWED_HOSTS: ${FEWHOP_ALLOWED_HOSTS:-host.docker.internal}

x-payments: &payments
  FEWHOP_STORE: redis://redis:6379/1
  SHOP_URL: postgresql://fewhop:${POSTGRES_PASSWORD:-fewhop}@postgres:5432/shop

services:
  redis:
    image: redis:7.4.5-alpine
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    volumes: ["redis:/data"]
    healthcheck:
      # While Redis loads its data, redis-cli prints an error and may still exit with 0.
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 2s
      start_period: 120s
    restart: unless-stopped

  train:
    <<: *fewhop
    build: {context: ., target: train}
    entrypoint: [sh, -c]
    command:
      - >-
        if [ -e /models/current.json ]; then echo "A release is there, so nothing is trained.";
        else exec fewhop train --dataset demo --teacher-layers 6 --out /models; fi
    environment: {HOME: /tmp} # MODEL_USER may have no home in the image
    volumes: ["${MODEL_FOLDER:-models}:/models"]

  # It leaves a store that has the graph as it is, and fails on one that has lost it.
  fill:
    <<: *fewhop
    build: {context: ., target: serve}
    command: [graph, fill, /models]
    environment: *settings
    volumes: ["${MODEL_FOLDER:-models}:/models", "rescued:/var/cache/fewhop/rescued"]
    depends_on:
      redis: {condition: service_healthy}
      train: {condition: service_completed_successfully}
    healthcheck: {disable: true}

  # It loads the teacher too, so that its console has something to compare the students with.
  student:
    <<: *server
    environment:
      <<: *settings
      FEWHOP_WORKERS: ${FEWHOP_WORKERS:-1}
      FEWHOP_SHADOW: ${FEWHOP_SHADOW:-0.05}
    ports: ["127.0.0.1:${STUDENT_PORT:-8000}:8000"]

  teacher:
    <<: *server
    environment:
      <<: *settings
      FEWHOP_WORKERS: ${FEWHOP_WORKERS:-1}
      FEWHOP_MODELS: teacher
    ports: ["127.0.0.1:${TEACHER_PORT:-8001}:8000"]

  gpu:
    <<: *server
    profiles: [gpu]
    build: {context: ., target: gpu}
    environment: *settings
    ports: ["127.0.0.1:${GPU_PORT:-8002}:8000"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  # The profile `follow` is a second graph, whose tables are in PostgreSQL and keep changing there.
  postgres:
    image: postgres:17.6-alpine3.22
    profiles: [follow]
    command: postgres -c wal_level=logical -c max_slot_wal_keep_size=4GB
    environment:
      POSTGRES_USER: fewhop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-fewhop} # its port is not published
      POSTGRES_DB: shop
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/postgres:/docker-entrypoint-initdb.d:ro
    healthcheck:
      # While the tables are first loaded, it listens only on its socket.
      test: [CMD-SHELL, "pg_isready -q -h 127.0.0.1 -p 5432 -U fewhop -d shop"]
      interval: 2s
      start_period: 120s
    restart: unless-stopped

  payments-train:
    <<: *fewhop
    profiles: [follow]
    build: {context: ., target: train}
    user: 10001:10001
    entrypoint: [sh, -ec]
    command:
      - |
        [ -e /models/graph.toml ] || fewhop init '$$SHOP_URL' --label fraud --out /models/graph.toml
        [ -e /models/fraud/current.json ] || fewhop train --graph /models/graph.toml \
          --positive-class true --students history --out /models/fraud
        exec fewhop graph fill /models/fraud
    environment: *payments
    volumes: ["payments:/models"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}

  payments: &of-payments
    <<: *server
    profiles: [follow]
    user: 10001:10001
    command: [serve, /models/fraud]
    environment:
      <<: *settings
      FEWHOP_STORE: redis://redis:6379/1
    volumes: ["payments:/models:ro", "rescued:/var/cache/fewhop/rescued"]
    depends_on:
      redis: {condition: service_healthy}
      payments-train: {condition: service_completed_successfully}
    ports: ["127.0.0.1:${PAYMENTS_PORT:-8003}:8000"]

  follow:
    <<: *of-payments
    build: {context: ., target: follow}
    command: [follow, /models/fraud, --graph, /models/graph.toml]
    environment: *payments
    ports: []

  prometheus:
    image: prom/prometheus:v3.5.0
    environment:
      FEWHOP_KEY: ${FEWHOP_READ_KEY:-${FEWHOP_API_KEY:-none}}
    # Prometheus reads a key only from a file. Of several, this takes the first.
    entrypoint: [sh, -c]
    command:
      - >-
        umask 077 && printf %s "$${FEWHOP_KEY%%,*}" > /prometheus/fewhop.key &&
        exec prometheus --config.file=/etc/prometheus/prometheus.yml
        --storage.tsdb.path=/prometheus --storage.tsdb.retention.time=7d
        --web.listen-address=0.0.0.0:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      # Anyone may look and nobody can sign in, so the default password opens nothing.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fewhop.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./deploy/grafana/datasources.yml:/etc/grafana/provisioning/datasources/fewhop.yml:ro
      - ./deploy/grafana/providers.yml:/etc/grafana/provisioning/dashboards/fewhop.yml:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    depends_on: [prometheus]
    restart: unless-stopped

  loadtest:
    image: grafana/k6:1.2.3
    profiles: [loadtest]
    environment:
      FEWHOP_READ_KEY: ${FEWHOP_READ_KEY:-${FEWHOP_API_KEY:-}}
    command: >-
      run --no-usage-report
      -e URL=http://${LOAD_SERVICE:-student}:8000 -e MODEL=${LOAD_MODEL:-}
      -e RATE=${LOAD_RATE:-200} -e SECONDS=${LOAD_SECONDS:-30}
      /loadtest/arrival.js
    volumes: ["./loadtest:/loadtest:ro"]
    depends_on:
      student: {condition: service_healthy}
      teacher: {condition: service_healthy}

volumes:
  models:
  payments:
  postgres:
  prometheus:
  redis:
  rescued:
