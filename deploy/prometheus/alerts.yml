# docs/guides/monitoring.md says what to do about each. `job` stands for one graph and its servers.
groups:
  - name: fewhop-refresh
    rules:
      - alert: FewhopAgreementFell
        expr: |
          sum by (job, task, model) (increase(fewhop_shadow_nodes_total{outcome="agree"}[1h]))
            / (sum by (job, task, model) (increase(fewhop_shadow_nodes_total[1h])) > 500)
            < max by (job, task, model) (fewhop_release_agreement) - 0.05
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.model }}{{ with $labels.task }} of {{ . }}{{ end }} agrees with the teacher
            on {{ $value | humanizePercentage }} of nodes, over five points less than in training.
            Run fewhop refresh.

      - alert: FewhopConfidenceFell
        expr: |
          sum by (job, task, model) (increase(fewhop_confidence_sum[1h]))
            / (sum by (job, task, model) (increase(fewhop_confidence_count[1h])) > 500)
            < sum by (job, task, model) (increase(fewhop_confidence_sum[6d] offset 1h))
            / sum by (job, task, model) (increase(fewhop_confidence_count[6d] offset 1h)) - 0.05
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            The mean confidence of {{ $labels.model }}{{ with $labels.task }} of {{ . }}{{ end }} is
            {{ $value | humanizePercentage }}, over five points less than in the days before. Check
            the features that callers write, and then run fewhop refresh.

      - alert: FewhopIntervalsWidened
        expr: |
          sum by (job, task, model) (increase(fewhop_interval_width_ratio_bucket{le="1.25"}[1h]))
            / (sum by (job, task, model) (increase(fewhop_interval_width_ratio_count[1h])) > 500) < 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            The median interval of {{ $labels.model }}{{ with $labels.task }} of {{ . }}{{ end }} is
            over a quarter wider than in training. Check the features and labels that callers write,
            and then run fewhop refresh.

      - alert: FewhopManyNewNodes
        expr: |
          sum by (job, task) (increase(fewhop_sampled_nodes_total{age="new"}[1h]))
            / (sum by (job, task) (increase(fewhop_sampled_nodes_total[1h])) > 500) > 0.5
        for: 6h
        labels: {severity: info}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the nodes asked for are newer than the
            release{{ with $labels.task }} of {{ . }}{{ end }}. Run fewhop refresh.

  - name: fewhop-drift
    rules:
      - alert: FewhopColumnGaps
        expr: |
          sum by (job, task, table, column, gap) (increase(fewhop_column_gaps_total[15m]))
            / ignoring (gap) group_left ()
              (sum by (job, task, table, column) (increase(fewhop_column_values_total[15m])) > 100)
            > max by (job, task, table, column, gap) (fewhop_release_gap_share) + 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The column {{ $labels.column }}{{ with $labels.table }} of {{ . }}{{ end }} is
            {{ $labels.gap }} in {{ $value | humanizePercentage }} of sampled
            values{{ with $labels.task }} for {{ . }}{{ end }}, over twenty points more than in
            training. Check what callers write.

      # A backfill looks the same, so the window is short: it clears half an hour after the last row.
      - alert: FewhopRowsLate
        expr: |
          histogram_quantile(0.9,
            sum by (job, table, le) (increase(fewhop_row_lateness_seconds_bucket[30m]))
          ) > 2 * min by (job, table) (
            max by (job, task, table) (fewhop_release_lateness_seconds)
          ) + 300
          and sum by (job, table) (increase(fewhop_row_lateness_seconds_count[30m])) > 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            A tenth of the new rows of {{ $labels.table }} come about {{ $value | humanizeDuration }}
            late or more, over twice as late as in training. Unless this is a backfill, check the feed.

      - alert: FewhopFlaggedShareMoved
        expr: |
          (
            sum by (job, task, model) (increase(fewhop_flagged_nodes_total[1h]))
              / (sum by (job, task, model) (increase(fewhop_score_bins_total[1h])) > 500)
              > 2 * max by (job, task, model) (fewhop_release_flagged_share) + 0.02
          ) or (
            sum by (job, task, model) (increase(fewhop_flagged_nodes_total[1h]))
              / (sum by (job, task, model) (increase(fewhop_score_bins_total[1h])) > 500)
              < max by (job, task, model) (fewhop_release_flagged_share) / 2 - 0.005
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.model }}{{ with $labels.task }} of {{ . }}{{ end }} flags
            {{ $value | humanizePercentage }} of nodes, over twice or under half its share in
            training. Check the columns, and then run fewhop evaluate.

      # The population stability index, of which 0.25 is the usual mark of a large shift.
      - alert: FewhopScoresShifted
        expr: |
          sum by (job, task, model) (
            (
              sum by (job, task, model, bin) (increase(fewhop_score_bins_total[1h]))
                / ignoring (bin) group_left ()
                  (sum by (job, task, model) (increase(fewhop_score_bins_total[1h])) > 500)
                - max by (job, task, model, bin) (fewhop_release_score_share > 0)
            ) * ln(
              sum by (job, task, model, bin) (increase(fewhop_score_bins_total[1h]) + 0.5)
                / ignoring (bin) group_left ()
                  sum by (job, task, model) (increase(fewhop_score_bins_total[1h]))
                / max by (job, task, model, bin) (fewhop_release_score_share > 0)
            )
          ) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            The scores of {{ $labels.model }}{{ with $labels.task }} of {{ . }}{{ end }} are spread
            otherwise than in training, with a stability index of {{ $value | humanize }}. Check the
            columns, and then run fewhop evaluate.

  # Here `job` stands for the followers of one graph.
  - name: fewhop-follow
    rules:
      - alert: FewhopFollowerDown
        expr: up{job="fewhop-follow", optional!="true"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The follower {{ $labels.instance }} does not answer. Read its log."

      # It remembers a source for a day, so it fires too when the last follower leaves the targets.
      - alert: FewhopNotFollowing
        expr: |
          max by (job, source) (max_over_time(fewhop_follow_state[1d]))
            unless on (job, source) fewhop_follow_state{state=~"following|copying"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            Nothing follows {{ $labels.source }}, so answers are growing stale. A replication slot
            that nobody reads also fills its database's disk. Read the follower's log.

      - alert: FewhopFollowerLags
        expr: max by (job, source) (fewhop_follow_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The live graph is {{ $value | humanizeDuration }} behind {{ $labels.source }}."

      - alert: FewhopRowsSetAside
        expr: max by (job, source) (fewhop_follow_rows_aside) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            The graph lacks {{ $value }} rows of {{ $labels.source }}, which were set aside. Run
            fewhop set-aside list.

  - name: fewhop-service
    rules:
      # A target with the label optional="true" counts only once it has answered. The alert's own
      # series then keeps it firing, however long ago that was.
      - alert: FewhopDown
        expr: |
          up{job="fewhop", optional!="true"} == 0
          or (
            up{job="fewhop", optional="true"} == 0 and on (job, instance)
              (max_over_time(up[5m]) == 1 or ALERTS{alertname="FewhopDown"})
          )
          or absent(up{job="fewhop"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ with $labels.instance }}{{ . }} does not answer, or refuses Prometheus's key.{{ else
            }}No server is left among Prometheus's targets.{{ end }}

      # Prometheus cannot tell a server that was lost from one that was removed on purpose.
      - alert: FewhopServerLeft
        expr: |
          (up{job="fewhop"} offset 1h unless up)
            and on (job) count by (job) (up) < count by (job) (up offset 1h)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} has left Prometheus's targets, and no server took its place.

      - alert: FewhopOverloaded
        expr: |
          sum by (job, instance) (rate(fewhop_errors_total{code=~"overloaded|deadline_exceeded"}[5m]))
            > 0.01 * sum by (job, instance) (rate(fewhop_request_seconds_count[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.instance }} refuses {{ $value | humanize }} requests a second. Add workers or
            servers.

      - alert: FewhopFailing
        expr: increase(fewhop_errors_total{code="internal"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answered 500. Its log has the cause."

      - alert: FewhopDecisionsLost
        expr: increase(fewhop_decisions_total{outcome!="logged"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            The decision log of {{ $labels.instance }} lacks decisions or their evidence
            ({{ $labels.outcome }}). Its disk is full or slow, or the log's size is too small.

      - alert: FewhopReleaseRefused
        expr: fewhop_release_refused == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} cannot load the current
            release{{ with $labels.task }} of {{ . }}{{ end }}, and serves an older one if it has any.
            After a restart it would have none. Read its log, and run fewhop rollback.

      - alert: FewhopStoreDown
        expr: fewhop_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses changes, and predicts from the graph it had."

      - alert: FewhopReplicaLags
        expr: fewhop_replica_lag_seconds > 30 and fewhop_store_up == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind its store."

      - alert: FewhopCompactionOverdue
        expr: fewhop_compaction_overdue_seconds > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            A compaction has been due on {{ $labels.instance }} for {{ $value | humanizeDuration }}.
            Read its log, and check the room in its cache, its memory and the store.

      - alert: FewhopStoreReset
        expr: increase(fewhop_store_resets_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            The store of {{ $labels.instance }} was restored, or lost changes. Its log names the
            file that holds the graph as it was.
