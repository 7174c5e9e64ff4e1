"""The name, type and help text of every metric. docs/prometheus.md lists them too."""

from __future__ import annotations

from prometheus_client.metrics_core import Metric

from streamtally.report.figures import RATES

_COUNTERS = {
    "events": "Rows accepted, in view or not.",
    "skipped_rows": "Rows that could not be counted.",
    "ignored_rows": "Rows left out for their truth, as asked.",
    "too_old_events": "Events that came too late for the window.",
    "gap_offsets": "Offsets that were removed before they were read.",
    "compacted_offsets": "Offsets of a compacted topic that held no record when they were read.",
    "alerts_fired": "Times that a rule has fired, for the whole or for a group.",
    "join_predictions": "Predictions that have come, each id once.",
    "join_labelled": "Predictions whose label came in time.",
    "join_expired": "Predictions whose wait ended without a label.",
    "join_repeated_predictions": "Predictions whose id had one already.",
    "join_labels": "Labels that have come, repeats included.",
    "join_matched_labels": "Labels that have joined the prediction of at least one model.",
    "join_late": "First labels whose time was not within the wait.",
    "join_duplicates": "Labels that repeated their id's first one.",
    "join_conflicts": "Labels that differed from their id's first one.",
}
_OF_A_TALLY = {
    "weight": "Weight in view: without weights or decay, the number of events.",
    "accuracy": "Share of the events in view that were predicted right.",
    "precision": "Precision of the events in view.",
    "recall": "Recall of the events in view.",
    "f1": "F1 of the events in view.",
    "roc_auc": "Area under the ROC curve of the events in view.",
    "average_precision": "Average precision of the events in view.",
    "top_k_accuracy": "Share of the events in view whose truth has one of the k highest scores.",
    "log_loss": "Mean log loss of the events in view.",
    "brier": "Brier score of the events in view.",
    "hamming_loss": "Share of the pairs of event and label in view that are wrong.",
    "exact_match": "Share of the events in view whose labels are all right.",
    "tp": "True positives in view, of one class against the rest.",
    "fp": "False positives in view, of one class against the rest.",
    "fn": "False negatives in view, of one class against the rest.",
    "tn": "True negatives in view, of one class against the rest.",
    "class_precision": "Precision of one class against the rest.",
    "class_recall": "Recall of one class against the rest.",
    "class_f1": "F1 of one class against the rest.",
    "class_roc_auc": "Area under the ROC curve of one class against the rest.",
    "class_average_precision": "Average precision of one class against the rest.",
}
_GAUGES = {
    **_OF_A_TALLY,
    **{f"group_{name}": f"{text} By group." for name, text in _OF_A_TALLY.items()},
    **{
        f"window_{scope}{name}": f"{_OF_A_TALLY[name]} By window{more}."
        for scope, more in (("", ""), ("group_", " and group"))
        for name in ("weight", "accuracy", *RATES)
    },
    "window_partial": "1 while a window that was added has not yet filled, else 0.",
    "skipped_share": "Share of all rows that could not be counted, while it is above a tenth.",
    "ungrouped_weight": "Weight in view whose group came after the limit on groups.",
    "join_pending": "Predictions that are still waiting for a label.",
    "join_unmatched": "Labels that have met no prediction.",
    "join_overdue": "Rows that came after their other half may have been forgotten.",
    "coverage": "Share of the predictions in view whose label came in time.",
    "class_coverage": "The same share, of the predictions of one class.",
    "group_coverage": "The same share, of the predictions of one group.",
    **{
        f"{scope}estimated_{name}{end}": f"{what} {name} to expect from the scores. Not observed."
        for name in RATES
        for scope, end, what in (
            ("", "", "The"),
            ("", "_low", "The low end of the 95% band of the"),
            ("", "_high", "The high end of the 95% band of the"),
            ("group_", "", "For one group, the"),
        )
    },
    "comparison_events": "Events in view that both the champion and the challenger predicted.",
    "comparison_verdict": "1 if the challenger is better, -1 if it is worse, 0 if undecided.",
    **{
        f"comparison_{metric}_{name}": f"{what} {metric}, on the events that both predicted."
        for metric in (*RATES, "accuracy")
        for name, what in (
            ("champion", "The champion's"),
            ("challenger", "The challenger's"),
            ("diff", "The challenger's less the champion's"),
            ("low", "The low end of the 95% interval of the difference in"),
            ("high", "The high end of the 95% interval of the difference in"),
        )
    },
    "lag_offsets": "Offsets not yet read.",
    "lag_bytes": "Bytes of the file not yet read.",
    "caught_up": "1 if all that the source holds has been read, else 0.",
    "source_up": "0 while an outage of the source is waited out, else 1.",
    "monitor_failed": "1 while a monitor of `streamtally run` has failed and is retried, else 0.",
    "checkpoint_age_seconds": "Time since all that had been read was last checkpointed.",
    "snapshot_age_seconds": "Time since these figures were taken.",
    "alert_firing": "1 while a rule fires for the whole or for any group, else 0.",
    "alert_no_data": "1 while a rule has had no event for too long, else 0.",
    "group_alert_firing": "1 for each group for which a rule fires.",
    "dropped_series": "Series left out because of the cap on series.",
}


def family(prefix: str, name: str) -> Metric:
    if name in _COUNTERS:
        return Metric(f"{prefix}_{name}", _COUNTERS[name], "counter")
    return Metric(f"{prefix}_{name}", _GAUGES[name], "gauge")


def every_family(prefix: str) -> list[Metric]:
    return [family(prefix, name) for name in (*_COUNTERS, *_GAUGES)]
