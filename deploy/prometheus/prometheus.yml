global:
  scrape_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: fewhop
    authorization:
      credentials_file: /prometheus/fewhop.key # a server with no key ignores it
    static_configs:
      # The last is down unless the gpu profile runs.
      - targets: ["student:8000", "teacher:8000", "gpu:8000"]
