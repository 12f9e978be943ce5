# For `promtool test rules`. The job and the instance "well" must raise nothing.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: drift
    interval: 1m
    input_series:
      - {series: 'up{job="fewhop"}', values: 1x600}
      - {series: 'fewhop_release_agreement{job="ill", model="genn"}', values: 0.9x600}
      - {series: 'fewhop_shadow_nodes_total{job="ill", model="genn", outcome="agree"}', values: 0+80x600}
      - {series: 'fewhop_shadow_nodes_total{job="ill", model="genn", outcome="disagree"}', values: 0+20x600}
      - {series: 'fewhop_confidence_sum{job="ill", model="genn"}', values: 0+90x480 43270+70x120}
      - {series: 'fewhop_confidence_count{job="ill", model="genn"}', values: 0+100x601}
      - {series: 'fewhop_interval_width_ratio_bucket{job="ill", le="1.25"}', values: 0+30x600}
      - {series: 'fewhop_interval_width_ratio_count{job="ill"}', values: 0+100x600}
      - {series: 'fewhop_sampled_nodes_total{job="ill", age="new"}', values: 0+60x600}
      - {series: 'fewhop_sampled_nodes_total{job="ill", age="known"}', values: 0+40x600}

      - {series: 'fewhop_release_agreement{job="well", model="genn"}', values: 0.9x600}
      - {series: 'fewhop_shadow_nodes_total{job="well", model="genn", outcome="agree"}', values: 0+87x600}
      - {series: 'fewhop_shadow_nodes_total{job="well", model="genn", outcome="disagree"}', values: 0+13x600}
      - {series: 'fewhop_confidence_sum{job="well", model="genn"}', values: 0+70x600}
      - {series: 'fewhop_confidence_count{job="well", model="genn"}', values: 0+100x600}
      - {series: 'fewhop_interval_width_ratio_bucket{job="well", le="1.25"}', values: 0+70x600}
      - {series: 'fewhop_interval_width_ratio_count{job="well"}', values: 0+100x600}
      - {series: 'fewhop_sampled_nodes_total{job="well", age="new"}', values: 0+10x600}
      - {series: 'fewhop_sampled_nodes_total{job="well", age="known"}', values: 0+90x600}
      # Too few nodes to judge by.
      - {series: 'fewhop_release_agreement{job="well", model="epic"}', values: 0.9x600}
      - {series: 'fewhop_shadow_nodes_total{job="well", model="epic", outcome="agree"}', values: 0+1x600}
      - {series: 'fewhop_shadow_nodes_total{job="well", model="epic", outcome="disagree"}', values: 0+1x600}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 10h
        exp_samples:
          - {labels: '{alertname="FewhopAgreementFell", job="ill"}', value: 1}
          - {labels: '{alertname="FewhopConfidenceFell", job="ill"}', value: 1}
          - {labels: '{alertname="FewhopIntervalsWidened", job="ill"}', value: 1}
          - {labels: '{alertname="FewhopManyNewNodes", job="ill"}', value: 1}

  - name: one task among several
    interval: 1m
    input_series:
      - {series: 'up{job="fewhop"}', values: 1x120}
      # The two have models of one name, and together they would look well.
      - {series: 'fewhop_release_flagged_share{task="ill", model="history"}', values: 0.02x120}
      - {series: 'fewhop_flagged_nodes_total{task="ill", model="history"}', values: 0+30x120}
      - {series: 'fewhop_score_bins_total{task="ill", model="history", bin="0"}', values: 0+100x120}
      - {series: 'fewhop_release_flagged_share{task="well", model="history"}', values: 0.4x120}
      - {series: 'fewhop_flagged_nodes_total{task="well", model="history"}', values: 0+40x120}
      - {series: 'fewhop_score_bins_total{task="well", model="history", bin="0"}', values: 0+100x120}
    promql_expr_test:
      - expr: count by (alertname, task) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="FewhopFlaggedShareMoved", task="ill"}', value: 1}

  - name: against training
    interval: 1m
    input_series:
      - {series: 'up{job="fewhop"}', values: 1x120}
      - {series: 'fewhop_release_flagged_share{job="ill", model="genn"}', values: 0.1x120}
      - {series: 'fewhop_flagged_nodes_total{job="ill", model="genn"}', values: 0+30x120}
      - {series: 'fewhop_release_score_share{job="ill", model="genn", bin="0"}', values: 0.5x120}
      - {series: 'fewhop_score_bins_total{job="ill", model="genn", bin="0"}', values: 0+0x120}
      - {series: 'fewhop_release_score_share{job="ill", model="genn", bin="1"}', values: 0.5x120}
      - {series: 'fewhop_score_bins_total{job="ill", model="genn", bin="1"}', values: 0+100x120}
      - {series: 'fewhop_release_gap_share{job="ill", column="age", gap="unknown"}', values: 0.3x120}
      - {series: 'fewhop_column_values_total{job="ill", column="age"}', values: 0+100x120}
      - {series: 'fewhop_column_gaps_total{job="ill", column="age", gap="unknown"}', values: 0+55x120}

      - {series: 'fewhop_release_flagged_share{job="well", model="genn"}', values: 0.1x120}
      - {series: 'fewhop_flagged_nodes_total{job="well", model="genn"}', values: 0+15x120}
      - {series: 'fewhop_release_score_share{job="well", model="genn", bin="0"}', values: 0.5x120}
      - {series: 'fewhop_score_bins_total{job="well", model="genn", bin="0"}', values: 0+60x120}
      - {series: 'fewhop_release_score_share{job="well", model="genn", bin="1"}', values: 0.5x120}
      - {series: 'fewhop_score_bins_total{job="well", model="genn", bin="1"}', values: 0+40x120}
      - {series: 'fewhop_release_gap_share{job="well", column="age", gap="unknown"}', values: 0.3x120}
      - {series: 'fewhop_column_values_total{job="well", column="age"}', values: 0+100x120}
      - {series: 'fewhop_column_gaps_total{job="well", column="age", gap="unknown"}', values: 0+45x120}

      - {series: 'fewhop_release_flagged_share{job="silent", model="genn"}', values: 0.1x120}
      - {series: 'fewhop_flagged_nodes_total{job="silent", model="genn"}', values: 0+2x120}
      - {series: 'fewhop_score_bins_total{job="silent", model="genn", bin="0"}', values: 0+100x120}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="FewhopColumnGaps", job="ill"}', value: 1}
          - {labels: '{alertname="FewhopFlaggedShareMoved", job="ill"}', value: 1}
          - {labels: '{alertname="FewhopFlaggedShareMoved", job="silent"}', value: 1}
          - {labels: '{alertname="FewhopScoresShifted", job="ill"}', value: 1}

  - name: late rows
    interval: 1m
    input_series:
      - {series: 'up{job="fewhop"}', values: 1x90}
      - {series: 'fewhop_release_lateness_seconds{job="ill", table="hours behind"}', values: 0x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="ill", table="hours behind", le="7200"}', values: 0x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="ill", table="hours behind", le="14400"}', values: 0+100x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="ill", table="hours behind", le="+Inf"}', values: 0+100x90}
      - {series: 'fewhop_row_lateness_seconds_count{job="ill", table="hours behind"}', values: 0+100x90}
      - {series: 'fewhop_release_lateness_seconds{job="ill", table="months behind"}', values: 86400x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="ill", table="months behind", le="9676800"}', values: 0x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="ill", table="months behind", le="+Inf"}', values: 0+100x90}
      - {series: 'fewhop_row_lateness_seconds_count{job="ill", table="months behind"}', values: 0+100x90}
      - {series: 'fewhop_release_lateness_seconds{job="ill", table="backfill"}', values: 0x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="ill", table="backfill", le="9676800"}', values: 0x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="ill", table="backfill", le="+Inf"}', values: 0x10 500000x79}
      - {series: 'fewhop_row_lateness_seconds_count{job="ill", table="backfill"}', values: 0x10 500000x79}

      - {series: 'fewhop_release_lateness_seconds{job="well", table="prompt"}', values: 0x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="well", table="prompt", le="60"}', values: 0x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="well", table="prompt", le="300"}', values: 0+100x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="well", table="prompt", le="+Inf"}', values: 0+100x90}
      - {series: 'fewhop_row_lateness_seconds_count{job="well", table="prompt"}', values: 0+100x90}
      - {series: 'fewhop_release_lateness_seconds{job="well", table="as in training"}', values: 45000x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="well", table="as in training", le="43200"}', values: 0x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="well", table="as in training", le="86400"}', values: 0+100x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="well", table="as in training", le="+Inf"}', values: 0+100x90}
      - {series: 'fewhop_row_lateness_seconds_count{job="well", table="as in training"}', values: 0+100x90}
      - {series: 'fewhop_release_lateness_seconds{job="well", table="few rows"}', values: 0x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="well", table="few rows", le="7200"}', values: 0x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="well", table="few rows", le="14400"}', values: 0x10 5x79}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="well", table="few rows", le="+Inf"}', values: 0x10 5x79}
      - {series: 'fewhop_row_lateness_seconds_count{job="well", table="few rows"}', values: 0x10 5x79}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="well", table="older release", le="7200"}', values: 0x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="well", table="older release", le="14400"}', values: 0+100x90}
      - {series: 'fewhop_row_lateness_seconds_bucket{job="well", table="older release", le="+Inf"}', values: 0+100x90}
      - {series: 'fewhop_row_lateness_seconds_count{job="well", table="older release"}', values: 0+100x90}
    promql_expr_test:
      - expr: count by (alertname, table) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="FewhopRowsLate", table="hours behind"}', value: 1}
          - {labels: '{alertname="FewhopRowsLate", table="months behind"}', value: 1}
          - {labels: '{alertname="FewhopRowsLate", table="backfill"}', value: 1}
      - expr: count by (alertname, table) (ALERTS{alertstate="firing"})
        eval_time: 42m
        exp_samples:
          - {labels: '{alertname="FewhopRowsLate", table="hours behind"}', value: 1}
          - {labels: '{alertname="FewhopRowsLate", table="months behind"}', value: 1}

  - name: faults
    interval: 1m
    input_series:
      - {series: 'up{job="fewhop", instance="ill"}', values: 1 0x10}
      - {series: 'fewhop_errors_total{instance="ill", code="overloaded"}', values: 0+50x10}
      - {series: 'fewhop_errors_total{instance="ill", code="internal"}', values: 0x5 1x5}
      - {series: 'fewhop_request_seconds_count{instance="ill"}', values: 0+1000x10}
      - {series: 'fewhop_decisions_total{instance="ill", outcome="dropped"}', values: 0x5 1x5}
      - {series: 'fewhop_release_refused{instance="ill"}', values: 1x10}
      - {series: 'fewhop_store_up{instance="ill"}', values: 0x10}
      - {series: 'fewhop_replica_lag_seconds{instance="ill"}', values: 60x10}
      - {series: 'fewhop_store_resets_total{instance="ill"}', values: 0x5 1x5}
      - {series: 'fewhop_compaction_overdue_seconds{instance="ill"}', values: 600+60x10}
      - {series: 'fewhop_store_up{instance="slow"}', values: 1x10}
      - {series: 'fewhop_replica_lag_seconds{instance="slow"}', values: 60x10}

      - {series: 'up{job="fewhop", instance="well"}', values: 1x10}
      - {series: 'fewhop_compaction_overdue_seconds{instance="well"}', values: 0+60x8 0 0}
      - {series: 'fewhop_errors_total{instance="well", code="overloaded"}', values: 0+1x10}
      - {series: 'fewhop_errors_total{instance="well", code="unknown_node"}', values: 0+500x10}
      - {series: 'fewhop_request_seconds_count{instance="well"}', values: 0+1000x10}
      - {series: 'fewhop_decisions_total{instance="well", outcome="logged"}', values: 0+1000x10}
      - {series: 'fewhop_store_resets_total{instance="well"}', values: 3x10}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="FewhopDown", instance="ill"}', value: 1}
          - {labels: '{alertname="FewhopOverloaded", instance="ill"}', value: 1}
          - {labels: '{alertname="FewhopFailing", instance="ill"}', value: 1}
          - {labels: '{alertname="FewhopDecisionsLost", instance="ill"}', value: 1}
          - {labels: '{alertname="FewhopReleaseRefused", instance="ill"}', value: 1}
          - {labels: '{alertname="FewhopStoreDown", instance="ill"}', value: 1}
          - {labels: '{alertname="FewhopStoreReset", instance="ill"}', value: 1}
          - {labels: '{alertname="FewhopCompactionOverdue", instance="ill"}', value: 1}
          - {labels: '{alertname="FewhopReplicaLags", instance="slow"}', value: 1}

  - name: down for over a day
    interval: 1m
    input_series:
      - {series: 'up{job="fewhop", instance="ill"}', values: 1 0x1500}
      - {series: 'up{job="fewhop", instance="never started"}', values: 0x1500}
      - {series: 'up{job="fewhop", instance="ill gpu", optional="true"}', values: 1 0x1500}
      - {series: 'up{job="fewhop", instance="unused gpu", optional="true"}', values: 0x1500}
      - {series: 'up{job="fewhop", instance="well", optional="true"}', values: 1 0x20 1x1480}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - {labels: '{alertname="FewhopDown", instance="ill"}', value: 1}
          - {labels: '{alertname="FewhopDown", instance="never started"}', value: 1}
          - {labels: '{alertname="FewhopDown", instance="ill gpu"}', value: 1}

  - name: targets that leave discovery
    interval: 1m
    input_series:
      - {series: 'up{job="fewhop", instance="replaced"}', values: 1x70 stale}
      - {series: 'up{job="fewhop", instance="successor"}', values: _x70 1x130 stale}
      - {series: 'up{job="fewhop", instance="lost"}', values: 1x150 stale}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples: []
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 160m
        exp_samples:
          - {labels: '{alertname="FewhopServerLeft", instance="lost"}', value: 1}
    alert_rule_test:
      - alertname: FewhopDown
        eval_time: 210m
        exp_alerts:
          - exp_labels: {job: fewhop, severity: critical}
            exp_annotations: {summary: No server is left among Prometheus's targets.}

  - name: followers
    interval: 1m
    input_series:
      - {series: 'up{job="fewhop"}', values: 1x60}
      - {series: 'up{job="fewhop-follow", instance="ill"}', values: 0x60}
      - {series: 'up{job="fewhop-follow", instance="well", optional="true"}', values: 0x60}
      - {series: 'fewhop_follow_state{job="ill", source="away", state="following"}', values: 0x60}
      - {series: 'fewhop_follow_state{job="ill", source="away", state="source_away"}', values: 1x60}
      - {series: 'fewhop_follow_state{job="ill", source="gone", state="following"}', values: 1x10 stale}
      - {series: 'fewhop_follow_lag_seconds{job="ill", source="slow"}', values: 0+10x60}
      - {series: 'fewhop_follow_rows_aside{job="ill", source="bad"}', values: 0x30 2x30}

      # One follower takes over from another, catches up, and has its rows sent again.
      - {series: 'fewhop_follow_state{job="well", source="kafka", instance="a", state="following"}', values: 1x56 stale}
      - {series: 'fewhop_follow_state{job="well", source="kafka", instance="b", state="following"}', values: 0x57 1x3}
      - {series: 'fewhop_follow_state{job="well", source="kafka", instance="b", state="waiting"}', values: 1x57 0x3}
      - {series: 'fewhop_follow_state{job="well", source="postgres", state="copying"}', values: 1x60}
      - {series: 'fewhop_follow_lag_seconds{job="well", source="kafka"}', values: 0x57 120x3}
      - {series: 'fewhop_follow_rows_aside{job="well", source="kafka"}', values: 5x30 0x30}
    promql_expr_test:
      - expr: count by (alertname, source, instance) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="FewhopFollowerDown", instance="ill"}', value: 1}
          - {labels: '{alertname="FewhopNotFollowing", source="away"}', value: 1}
          - {labels: '{alertname="FewhopNotFollowing", source="gone"}', value: 1}
          - {labels: '{alertname="FewhopFollowerLags", source="slow"}', value: 1}
          - {labels: '{alertname="FewhopRowsSetAside", source="bad"}', value: 1}
