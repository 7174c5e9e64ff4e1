"""Produces simulated predictions to a Kafka topic, and watches the model go bad half-way.

    make broker                                               # in one terminal
    .venv/bin/python examples/kafka_stream.py 127.0.0.1:9092  # in another

It runs for 30 seconds, or as many as follow the address.
"""

import json
import random
import signal
import subprocess
import sys
import tempfile
import time
import uuid

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

if len(sys.argv) < 2:
    print(__doc__)
    sys.exit()

address, seconds = sys.argv[1], float(sys.argv[2]) if len(sys.argv) > 2 else 30
topic = f"predictions-{uuid.uuid4().hex[:8]}"
admin = AdminClient({"bootstrap.servers": address})
admin.create_topics([NewTopic(topic, num_partitions=4)], request_timeout=20)[topic].result()
producer = Producer({"bootstrap.servers": address})


def wait_until_read(messages):
    """Follows the group's committed offsets, as any monitor of lag would."""
    onlooker = Consumer({"bootstrap.servers": address, "group.id": topic})
    partitions = [TopicPartition(topic, number) for number in range(4)]
    for _ in range(300):
        if sum(max(p.offset, 0) for p in onlooker.committed(partitions, 20)) >= messages:
            break
        time.sleep(0.2)
    onlooker.close()


with tempfile.TemporaryDirectory() as folder:
    options = ["--sliding", "10s", "--group", topic, "--state", f"{folder}/state.db"]
    source = f"kafka://{address}/{topic}"
    watch = subprocess.Popen([sys.executable, "-m", "streamtally", "watch", source, *options])
    try:
        ticks = int(seconds * 10)
        for tick in range(ticks):
            accuracy = 0.95 if tick < ticks / 2 else 0.7
            for _ in range(50):
                fraud = random.random() < 0.3
                said = fraud if random.random() < accuracy else not fraud
                producer.produce(topic, json.dumps({"y_true": int(fraud), "y_pred": int(said)}))
            producer.flush(20)
            time.sleep(0.1)
        wait_until_read(50 * ticks)
    finally:
        watch.send_signal(signal.SIGTERM)  # It checkpoints, and prints its last report.
        status = watch.wait()
sys.exit(status)
