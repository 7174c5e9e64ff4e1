"""A simulated topic whose partitions differ, as keyed ones do."""

import json
import time

import numpy as np
from kafka.actors import PROTOCOLS, Stream, as_options
from services.process import PATIENCE

from .streams import RULE

# Together at recall 0.85, and after the fall at 0.65. The third partition is idle.
SHARES, HEALTHY, FALLEN = (0.3, 0.7), (0.55, 0.98), (0.35, 0.78)


class Keyed(Stream):
    def __init__(self, kafka):
        super().__init__(kafka, partitions=3)
        self._rng, self._producer, self.sent = np.random.default_rng(0), kafka.producer(), 0

    def write(self, recalls, size, at=None):
        for partition, (share, recall) in enumerate(zip(SHARES, recalls, strict=True)):
            for hit in (self._rng.random(round(size * share)) < recall).tolist():
                value = json.dumps({"y_true": 1, "y_pred": int(hit)})
                stamp = round((at or time.time()) * 1000)
                self._producer.produce(self.topic, value, partition=partition, timestamp=stamp)
                self.sent += 1
        if at is None:
            self._producer.poll(0)

    def flush(self):
        assert self._producer.flush(PATIENCE) == 0

    def flow(self, recalls, seconds):
        for _ in range(seconds * 10):
            self.write(recalls, 50)
            time.sleep(0.1)
        self.flush()

    def options(self, state, group):
        own = ["--state", state, "--group", f"{self.topic}-{group}", "--alert", RULE]
        return [self.kafka.url(self.topic), *own, *as_options(PROTOCOLS["eager"])]
