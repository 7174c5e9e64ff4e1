"""Count a simulated week in a pool of processes. The order in which shards end does not matter."""

import multiprocessing

import numpy as np

from streamtally import Scores, Tumbling

MONDAY, DAY = 1_704_067_200, 86_400
PATTERN = Scores(window=Tumbling("1d"))


def count_shard(number):
    """Stands for reading one server's log of the whole week, in which the model gets worse."""
    rng = np.random.default_rng(number)
    days = rng.uniform(0, 7, 100_000)
    y_true = rng.random(100_000) < 0.2
    margin = rng.normal(np.where(y_true, 2 - days / 5, -1))
    scores = PATTERN.clone()
    scores.update_many(y_true, 1 / (1 + np.exp(-margin)), t=MONDAY + days * DAY)
    return scores


if __name__ == "__main__":
    week = PATTERN.clone()
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        for shard in pool.imap_unordered(count_shard, range(8)):
            week += shard
    for start, day in week.history():
        print(f"{start:%A}: {day.total:,.0f} predictions, ROC AUC {day.roc_auc():.3f}")
