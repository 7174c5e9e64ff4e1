"""Keep a running tally of a simulated stream of files, through restarts of the query.

It needs Java, and the `spark` extra or `make engines`.
"""

import json
import os
import random
import sys
import tempfile
from pathlib import Path

from pyspark.sql import SparkSession

from streamtally import Confusion
from streamtally.spark import Sink

os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
os.environ.setdefault("PYSPARK_PYTHON", sys.executable)  # a Python that has streamtally
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()


def write_log(path, accuracy):
    with path.open("w") as file:
        for _ in range(1000):
            fraud = random.random() < 0.3
            said = fraud if random.random() < accuracy else not fraud
            print(json.dumps({"y_true": fraud, "y_pred": said}), file=file)


with tempfile.TemporaryDirectory() as folder:
    logs = Path(folder, "logs")
    logs.mkdir()
    events = spark.readStream.schema("y_true boolean, y_pred boolean").json(str(logs))
    for day, accuracy in enumerate([0.95, 0.9, 0.7]):
        write_log(logs / f"{day}.json", accuracy)
        sink = Sink(Confusion(), f"{folder}/running.tally")  # goes on from the file
        writer = events.writeStream.foreachBatch(sink).trigger(availableNow=True)
        writer.option("checkpointLocation", f"{folder}/checkpoints").start().awaitTermination()
        cm = sink.tally()
        print(f"{cm.total:,.0f} predictions, F1 {cm.f1():.3f}")
