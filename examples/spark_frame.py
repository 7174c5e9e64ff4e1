"""Count a simulated Spark dataframe on two local cores, and choose a threshold.

It needs Java, and the `spark` extra or `make engines`.
"""

import os
import sys

from pyspark.sql import SparkSession

from streamtally import Scores
from streamtally.spark import aggregate

os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
os.environ.setdefault("PYSPARK_PYTHON", sys.executable)  # a Python that has streamtally
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()

frame = spark.range(1_000_000).selectExpr("rand(1) AS score")
frame = frame.selectExpr("score", "rand(100) < score AS y_true")
scores = aggregate(frame, Scores())

threshold = scores.best_threshold()
print(f"{scores.total:,.0f} predictions, ROC AUC {scores.roc_auc():.3f}")
print(f"The best F1 is {scores.at(threshold).f1():.3f}, at {threshold}")
