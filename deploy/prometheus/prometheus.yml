global:
  scrape_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: fewhop
    authorization:
      credentials_file: /prometheus/fewhop.key # a server with no key ignores it
    static_configs:
      - targets: ["student:8000", "teacher:8000"]
      - targets: ["gpu:8000"]
        labels: {optional: "true"} # it runs only with the gpu profile

  - job_name: fewhop-follow
    static_configs:
      - targets: ["follow:8000"]
        labels: {optional: "true"} # it runs only with the follow profile
