"""A simulated model loses recall at 18:00. The windows show it; the all-time figure lags."""

from datetime import datetime

import numpy as np

from streamtally import Confusion, Decay, Sliding

tallies = {
    "all time": Confusion(),
    "last hour": Confusion(window=Sliding("1h")),
    "30m half-life": Confusion(window=Decay("30m")),
}
rng = np.random.default_rng(0)

print("recall at", *(f"{name:>22}" for name in tallies))
for hour in range(21):
    t = np.datetime64(datetime(2025, 3, 1, hour)) + np.arange(3600).astype("timedelta64[s]")
    y_true = rng.random(3600) < 0.1
    y_pred = rng.random(3600) < np.where(y_true, 0.9 if hour < 18 else 0.6, 0.02)

    columns = []
    for cm in tallies.values():
        cm.update_many(y_true, y_pred, t=t)
        low, high = cm.interval("recall")
        columns.append(f"{cm.recall():.2f} ({low:.2f} to {high:.2f})".rjust(22))
    if hour >= 15:
        print(f"    {hour + 1}:00", *columns)
