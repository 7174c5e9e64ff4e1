"""Simulated fraud checks: flagged cases are labelled in an hour, and the rest in two days."""

import numpy as np

from streamtally import Estimator, Join, Scores

HOUR, START, SIZE = 3600, 1_700_000_000, 50_000
rng = np.random.default_rng(0)


def simulate():
    score = rng.beta(1, 2, SIZE)
    return (rng.random(SIZE) < score).astype(int), score


reference = Scores()  # last month, whose labels have all come
reference.update_many(*simulate())

y_true, score = simulate()
ids, made = np.arange(SIZE), START + np.linspace(0, 72 * HOUR, SIZE)
known = made + np.where(score >= 0.5, HOUR, 48 * HOUR)
come = known <= made[-1]

with Join(Scores(), wait="49h") as join:
    join.add_predictions(ids, score, t=made)
    join.add_labels(ids[come], y_true[come], t=known[come])

labelled = join.tally().at(0.5).counts(1)
expected = Estimator(reference).estimate(join.unlabelled()).counts
tp, fn = labelled.tp + expected.tp, labelled.fn + expected.fn

print(f"coverage                     {join.coverage()['coverage']:.3f}")
print(f"recall of the labelled       {join.tally().at(0.5).recall():.3f}")
print(f"estimated recall of them all {tp / (tp + fn):.3f}")
print(f"true recall, known later     {np.mean(score[y_true == 1] >= 0.5):.3f}")
