"""How often a winner is named between equal models, and how soon a real gain is. All simulated."""

import numpy as np

from tests.compare import models

RUNS, LOOKS, STEP = 1000, 1000, 1000


def test_equal_models_have_no_winner(record_property):
    named = by_mcnemar = 0
    for seed in range(RUNS):
        counts = models.looks(seed, 0, STEP, LOOKS)
        named += models.first_winner(counts) is not None
        by_mcnemar += models.mcnemar_names_one(counts)
    holds = named <= 0.05 * RUNS
    found = f"{named / RUNS:.1%} of runs (repeated McNemar tests: {by_mcnemar / RUNS:.1%})"
    row = {"two models": "equal: a winner is named", "found": found, "target": "5%"}
    record_property("row", row | {"holds": "yes" if holds else "NO"})
    assert holds, found


def test_a_gain_is_found_early(record_property):
    found = [models.first_winner(models.looks(seed, 0.02, STEP, LOOKS)) for seed in range(RUNS)]
    median = np.median([events if verdict == "better" else np.inf for events, verdict in found])
    holds = median <= 16_000
    row = {"two models": "F1 0.02 higher: events to find it", "found": f"median {median:,.0f}"}
    record_property("row", row | {"target": "16,000", "holds": "yes" if holds else "NO"})
    assert holds, median
