"""One simulated model, two jobs: a recommender wants recall, and an ad bidder wants precision."""

import numpy as np

from streamtally import Scores

rng = np.random.default_rng(0)


def day_of_traffic() -> Scores:
    sc = Scores()
    for _ in range(24):
        score = 1 / (1 + np.exp(rng.normal(3, 2, size=10_000)))
        sc.update_many(rng.random(10_000) < score, score)
    return sc


# A threshold flatters the events that it was picked on, so judge it on later ones.
yesterday, today = day_of_traffic(), day_of_traffic()
thresholds = {
    "recommender: best F2": yesterday.best_threshold(beta=2),
    "balanced: best F1": yesterday.best_threshold(),
    "ad bidder: best F0.5": yesterday.best_threshold(beta=0.5),
    "recall of 0.95": yesterday.threshold_for(recall=0.95),
    "precision of 0.90": yesterday.threshold_for(precision=0.9),
}

columns = ["threshold", "precision", "recall", "F2", "F0.5"]
print("picked yesterday for".ljust(22), *(name.rjust(10) for name in columns))
for goal, threshold in thresholds.items():
    cm = today.at(threshold)
    row = threshold, cm.precision(), cm.recall(), cm.fbeta(2), cm.fbeta(0.5)
    print(goal.ljust(22), *(f"{value:10.3f}" for value in row))

low, high = today.roc_auc_bounds()
print(f"\nToday's ROC AUC lies between {low:.4f} and {high:.4f}, whatever the threshold.")
