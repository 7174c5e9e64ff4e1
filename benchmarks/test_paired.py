"""How often a winner is named between equal models, and how soon a real gain is. All simulated."""

import numpy as np
import pytest

from streamtally.metrics import paired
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


@pytest.mark.parametrize("metric", ["precision", "recall", "f1"])
def test_equal_models_of_many_rare_classes_have_no_winner(metric, record_property):
    runs, classes, named = 400, 200, 0
    chances = 1 / np.arange(1, classes + 1) ** 1.3
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        truth, *guesses = rng.choice(classes, (3, 10_000), p=chances / chances.sum())
        rows = np.array([truth, *np.where(rng.random((2, 10_000)) < 0.7, truth, guesses)])
        looks = (paired.Triples(*rows[:, :n], *np.ones((2, n))) for n in range(400, 10_001, 400))
        found = (paired.compare(cells, metric, None)[2] for cells in looks)
        named += any(paired.verdict(each) != "undecided" for each in found)
    holds = named <= 0.05 * runs
    row = {"two models": f"equal, 200 classes: macro {metric}", "found": f"{named / runs:.1%}"}
    record_property("row", row | {"target": "5%", "holds": "yes" if holds else "NO"})
    assert holds, named
