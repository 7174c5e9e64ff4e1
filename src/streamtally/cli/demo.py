"""`streamtally demo`: an online model, scored in shards that are then merged."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from streamtally.cli.console import draw, progress_bar

if TYPE_CHECKING:
    from streamtally.tallies import Confusion

_SHARDS = 4
_START = 1_704_067_200  # 2024-01-01. The stream has no times, so it is played at one a second.


def demo() -> None:
    """Score an online model on a real stream, in shards that are then merged."""
    from rich.text import Text

    from streamtally.tallies import Confusion
    from streamtally.views.terminal import amount, rate, table
    from streamtally.windows import Decay, Last, Sliding

    draw(
        Text("Finding anomalies in a space shuttle's sensor readings", "bold"),
        Text("Data:   UCI Statlog (Shuttle), with simulated times: one event a second."),
        Text("Model:  river's logistic regression, which predicts each event, then learns it."),
        Text(f"Shards: {_SHARDS}, each counting its share of the events under every window.\n"),
    )
    single = {
        "all time": Confusion(),
        "last 5,000 events": Confusion(window=Last(5000)),
        "sliding hour": Confusion(window=Sliding("1h")),
        "half-life 30 min": Confusion(window=Decay("30m")),
    }
    shards = [{name: tally.clone() for name, tally in single.items()} for _ in range(_SHARDS)]
    progress = _play(single, shards)
    merged = {name: _merge([shard[name] for shard in shards]) for name in single}

    rows = [
        [name, amount(cm.total), rate(cm.precision()), rate(cm.recall()), rate(cm.f1())]
        for name, cm in merged.items()
    ]
    unlike = [name for name in single if not _same(merged[name], single[name])]
    draw(
        Text("F1 of the merged shards while the model learns", "bold cyan"),
        table(["events", *single], progress, 80),
        Text("\nThe merged shards at the end", "bold cyan"),
        table(["window", "in view", "precision", "recall", "F1"], rows, 80),
        Text(f"\nThe merged counts differ from a single pass: {', '.join(unlike)}.", "red")
        if unlike
        else Text("\nUnder every window, the merged counts equal those of a single pass.", "green"),
        Text("Next, a log of your own: streamtally report predictions.csv"),
    )


def _play(single: dict[str, Confusion], shards: list[dict[str, Confusion]]) -> list[list[str]]:
    """Counts each event in `single` and in one shard. Returns the merged F1s along the way."""
    from streamtally.views.terminal import rate

    rows = []
    with progress_bar() as show:
        show("loading river", None)
        from river import compose, datasets, linear_model, preprocessing

        stream = datasets.Shuttle()
        model = compose.Pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression())
        for seen, (features, y_true) in enumerate(stream, start=1):
            y_pred = model.predict_one(features)
            model.learn_one(features, y_true)
            for tally in (*single.values(), *shards[seen % _SHARDS].values()):
                tally.update(y_true, y_pred, t=_START + seen)
            if seen % 500 == 0:
                show(f"{seen:,} events", seen / stream.n_samples)
            if seen in (1_000, 5_000) or seen % 10_000 == 0:
                merged = (_merge([shard[name] for shard in shards]) for name in single)
                rows.append([f"{seen:,}", *(rate(tally.f1()) for tally in merged)])
    return rows


def _merge(shards: list[Confusion]) -> Confusion:
    """Adds the shards up by way of their bytes, as if each came from another machine."""
    from streamtally.tallies.bundle import from_bytes

    total = shards[0].clone()
    for shard in shards:
        total.merge(from_bytes(shard.to_bytes()))
    return total


def _same(one: Confusion, other: Confusion) -> bool:
    return all(map(math.isclose, one.counts(1), other.counts(1)))
