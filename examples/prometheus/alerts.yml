# Alert rules for `streamtally run` or `streamtally watch --serve PORT`, scraped as the job "streamtally".
# List this file under `rule_files` in prometheus.yml. Test it: promtool test rules alerts.test.yml
#
# Every consumer of a topic tests the whole topic, so the rules take the instances together.
groups:
  - name: streamtally
    rules:
      # The sequential test has already waited for evidence, so this needs no `for`.
      - alert: ModelBelowFloor
        expr: max by (job, monitor, rule) (streamtally_alert_firing) == 1
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.rule }} is firing. streamtally_group_alert_firing names any groups."

      # A dip can fire and resolve between two scrapes.
      - alert: ModelDipped
        expr: |
          max by (job, monitor, rule) (increase(streamtally_alerts_fired_total[15m])) > 0
          unless max by (job, monitor, rule) (max_over_time(streamtally_alert_firing[15m])) == 1
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.rule }} fired briefly."

      - alert: ModelHasNoData
        expr: min by (job, monitor, rule) (streamtally_alert_no_data) == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "No event is reaching {{ $labels.rule }}."

      - alert: MonitorDown
        expr: absent(up{job="streamtally"} == 1)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No instance of streamtally answers.

      - alert: MonitorBehind
        expr: min by (job, monitor) (streamtally_caught_up) == 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: The monitor has not caught up with its source for 15 minutes.

      - alert: MonitorSkipsRows
        expr: |
          sum by (job, monitor) (rate(streamtally_skipped_rows_total[5m]))
          > 0.01 * sum by (job, monitor) (rate(streamtally_events_total[5m]))
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Over one row is skipped for each hundred that are counted.

      - alert: MonitorFailed
        expr: min by (job, monitor) (streamtally_monitor_failed) == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "The monitor {{ $labels.monitor }} has failed. Its page says why."

      # With the store out of reach, streamtally cannot send its own notices.
      - alert: MonitorInOutage
        expr: max by (job, monitor) (streamtally_source_up) == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: The monitor cannot reach its source or its store.
