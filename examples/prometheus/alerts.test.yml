rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: two consumers page once, until the metric recovers
    interval: 1m
    input_series:
      - series: streamtally_alert_firing{job="streamtally", instance="a", rule="recall<0.75"}
        values: 0x4 1x4 0x30
      - series: streamtally_alert_firing{job="streamtally", instance="b", rule="recall<0.75"}
        values: 0x4 1x4 0x30
      - series: streamtally_alerts_fired_total{job="streamtally", instance="a", rule="recall<0.75"}
        values: 0x4 1x24 2x10
    alert_rule_test:
      - {eval_time: 4m, alertname: ModelBelowFloor, exp_alerts: []}
      - eval_time: 5m
        alertname: ModelBelowFloor
        exp_alerts:
          - exp_labels: {job: streamtally, rule: recall<0.75, severity: page}
            exp_annotations:
              summary: recall<0.75 is firing. streamtally_group_alert_firing names any groups.
      - {eval_time: 10m, alertname: ModelBelowFloor, exp_alerts: []}
      - {eval_time: 12m, alertname: ModelDipped, exp_alerts: []}
      - eval_time: 31m
        alertname: ModelDipped
        exp_alerts:
          - exp_labels: {job: streamtally, rule: recall<0.75, severity: ticket}
            exp_annotations: {summary: recall<0.75 fired briefly.}

  - name: the stream stops, and later the monitor does
    interval: 1m
    input_series:
      - series: streamtally_alert_no_data{job="streamtally", instance="a", rule="recall<0.75"}
        values: 0x4 1x9
      - series: up{job="streamtally", instance="a"}
        values: 1x14 0x10
    alert_rule_test:
      - {eval_time: 9m, alertname: ModelHasNoData, exp_alerts: []}
      - eval_time: 10m
        alertname: ModelHasNoData
        exp_alerts:
          - exp_labels: {job: streamtally, rule: recall<0.75, severity: page}
            exp_annotations: {summary: No event is reaching recall<0.75.}
      - {eval_time: 19m, alertname: MonitorDown, exp_alerts: []}
      - eval_time: 20m
        alertname: MonitorDown
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: No instance of streamtally answers.}

  - name: the monitor falls behind, and rows go bad
    interval: 1m
    input_series:
      - series: streamtally_caught_up{job="streamtally", instance="a"}
        values: 1x9 0x30
      - series: streamtally_events_total{job="streamtally", instance="a"}
        values: 0+1000x40
      - series: streamtally_skipped_rows_total{job="streamtally", instance="a", reason="bad_time"}
        values: 0+1x19 100+100x20
    alert_rule_test:
      - {eval_time: 24m, alertname: MonitorBehind, exp_alerts: []}
      - eval_time: 25m
        alertname: MonitorBehind
        exp_alerts:
          - exp_labels: {job: streamtally, severity: ticket}
            exp_annotations:
              summary: The monitor has not caught up with its source for 15 minutes.
      - {eval_time: 19m, alertname: MonitorSkipsRows, exp_alerts: []}
      - eval_time: 35m
        alertname: MonitorSkipsRows
        exp_alerts:
          - exp_labels: {job: streamtally, severity: ticket}
            exp_annotations: {summary: Over one row is skipped for each hundred that are counted.}

  - name: one of two monitors fails, and the other is left alone
    interval: 1m
    input_series:
      - series: streamtally_monitor_failed{job="streamtally", instance="a", monitor="fraud"}
        values: 0x4 1x9
      - series: streamtally_monitor_failed{job="streamtally", instance="a", monitor="spam"}
        values: 0x14
      - series: streamtally_source_up{job="streamtally", instance="a", monitor="fraud"}
        values: 1x4 0x9
    alert_rule_test:
      - eval_time: 7m
        alertname: MonitorFailed
        exp_alerts:
          - exp_labels: {job: streamtally, monitor: fraud, severity: page}
            exp_annotations: {summary: The monitor fraud has failed. Its page says why.}
      - eval_time: 10m
        alertname: MonitorInOutage
        exp_alerts:
          - exp_labels: {job: streamtally, monitor: fraud, severity: page}
            exp_annotations: {summary: The monitor cannot reach its source or its store.}
