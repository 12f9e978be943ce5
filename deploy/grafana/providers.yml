apiVersion: 1

providers:
  - name: fewhop
    type: file
    options:
      path: /etc/grafana/dashboards
