"""Count a simulated Dask dataframe by model: on two local workers, or at a scheduler's address.

It needs the `dask` extra, or `make engines`.
"""

import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from streamtally import Confusion, Grouped
from streamtally.dask import aggregate


def read_partition(number):
    """Stands for reading one file of predictions."""
    rng = np.random.default_rng(number)
    y_true, new = rng.random((2, 50_000)) < 0.3
    right = rng.random(50_000) < np.where(new, 0.95, 0.9)
    model = np.where(new, "v2", "v1")
    return pd.DataFrame({"model": model, "y_true": y_true, "y_pred": y_true == right})


if __name__ == "__main__":
    if len(sys.argv) > 1:
        client = Client(sys.argv[1])
    else:
        client = Client(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with client:
        frame = dd.from_map(read_partition, range(20))
        models = aggregate(frame, Grouped(Confusion(), by="model"))

    print(f"{models.total:,.0f} predictions")
    for (model,), cm in models.items():
        print(f"{model}: precision {cm.precision():.3f}, recall {cm.recall():.3f}")
