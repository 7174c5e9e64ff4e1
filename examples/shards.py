"""Count a simulated log in four processes, and merge their tallies into the exact result."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np

from streamtally import Confusion

ANIMALS = np.array(["cat", "dog", "owl"])


def read_shard(number):
    """Stands for reading one file of predictions."""
    rng = np.random.default_rng(number)
    y_true, guess = rng.choice(ANIMALS, size=(2, 50_000), p=[0.6, 0.35, 0.05])
    return y_true, np.where(rng.random(50_000) < 0.8, y_true, guess)


def count_shard(number):
    cm = Confusion()
    cm.update_many(*read_shard(number))
    return cm  # Only the cells travel back, not the rows.


if __name__ == "__main__":
    with ProcessPoolExecutor(4) as pool:
        merged = sum(pool.map(count_shard, range(4)))
    print(merged.report())

    single_pass = Confusion()
    for number in range(4):
        single_pass.update_many(*read_shard(number))
    assert (merged.matrix() == single_pass.matrix()).all()
