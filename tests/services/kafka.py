"""One Apache Kafka node. `python -m tests.services.kafka [PORT]` runs it until Ctrl-C."""

import base64
import contextlib
import hashlib
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

from confluent_kafka import KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic, OffsetSpec

from .process import HOST, PATIENCE, Missing, Server, free_port, listens, program, wait_for

POM = Path(__file__).with_name("pom.xml")
USER, PASSWORD = "reader", "right-horse-battery"

# Sessions may be short, so that a test of a killed consumer does not take the usual 45 s.
SETTINGS = """
process.roles=broker,controller
node.id=1
log.dirs={folder}/data
listeners=PLAINTEXT://{plain},SASL_PLAINTEXT://{sasl},CONTROLLER://{controller}
advertised.listeners=PLAINTEXT://{plain},SASL_PLAINTEXT://{sasl},CONTROLLER://{controller}
listener.security.protocol.map=\
PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.voters=1@{controller}
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
auto.create.topics.enable=false
log.retention.ms=-1
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=8388608
message.max.bytes=33554432
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
broker.heartbeat.interval.ms=500
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
group.consumer.min.session.timeout.ms=3000
group.consumer.session.timeout.ms=3000
group.consumer.min.heartbeat.interval.ms=300
group.consumer.heartbeat.interval.ms=300
"""


def classpath():
    """The broker's jars, which Maven fetches once."""
    digest = hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    note = POM.parents[2] / "build" / f"kafka-{digest}.classpath"
    if not (note.exists() and all(map(os.path.exists, note.read_text().split(os.pathsep)))):
        note.parent.mkdir(exist_ok=True)
        goal = ["dependency:build-classpath", f"-Dmdep.outputFile={note}"]
        _run(program("mvn", "maven"), "--batch-mode", "--quiet", "--file", POM, *goal)
    return note.read_text()


def _run(*command):
    run = subprocess.run(command, capture_output=True, text=True, timeout=900)
    if run.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{run.stdout[-4000:]}{run.stderr[-4000:]}")


class Kafka:
    """A running broker: in the clear at `address`, and with SASL/PLAIN at `sasl_address`."""

    def __init__(self, folder, port=None):
        self.folder, self.port = folder, port or free_port()
        self.address, self.sasl_address = f"{HOST}:{self.port}", f"{HOST}:{free_port()}"
        self._names = itertools.count()
        self._settings = folder / "server.properties"
        self._settings.write_text(
            SETTINGS.format(
                folder=folder,
                plain=self.address,
                sasl=self.sasl_address,
                controller=f"{HOST}:{free_port()}",
                user=USER,
                password=PASSWORD,
            )
        )
        # The quick compiler and one collector thread leave the cores to the tests.
        java = program("java", "default-jre-headless")
        self._java = [java, "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        self._java += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classpath()]
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        tool = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster}"]
        _run(*self._java, *tool, "--config", self._settings)
        self.start()

    def start(self):
        """Starts the broker, again after `stop` or `kill`, with its ports and data."""
        command = [*self._java, "kafka.Kafka", self._settings]
        self._server = Server(command, self.folder / "log", lambda: listens(self.port))
        self.admin = AdminClient(self.config())
        self.admin.list_topics(timeout=PATIENCE)

    def stop(self):
        self._server.stop(signal.SIGTERM)

    def kill(self):
        self._server.kill()

    def frozen(self):
        return self._server.frozen()

    def _first_segment(self, topic, partition):
        return self.folder / "data" / f"{topic}-{partition}" / f"{0:020}.log"

    def log_size(self, topic, partition):
        return self._first_segment(topic, partition).stat().st_size

    def cut_back(self, topic, partition, size):
        """While the broker is stopped: drops what was written since the log had this size."""
        os.truncate(segment := self._first_segment(topic, partition), size)
        for index in segment.parent.glob("*index"):  # The broker builds them again.
            index.unlink()

    def config(self, **settings):
        """A client's settings; an underscore in a keyword stands for a dot."""
        named = {key.replace("_", "."): value for key, value in settings.items()}
        return {"bootstrap.servers": self.address, "log_level": 0, **named}

    def url(self, topic):
        return f"kafka://{self.address}/{topic}"

    def producer(self, **settings):
        """A producer whose retries write nothing twice."""
        return Producer(self.config(enable_idempotence=True, **settings))

    def create_topic(self, partitions=1, name=None, config=None):
        """The name of a new topic, which is ready to be written."""
        name = name or f"topic-{next(self._names)}"
        topic = NewTopic(name, partitions, 1, config=config or {})
        self.admin.create_topics([topic])[name].result(PATIENCE)
        self._wait_for_leaders(name, partitions)
        return name

    def add_partitions(self, topic, total):
        self.admin.create_partitions([NewPartitions(topic, total)])[topic].result(PATIENCE)
        self._wait_for_leaders(topic, total)

    def delete_topic(self, topic):
        self.admin.delete_topics([topic])[topic].result(PATIENCE)
        wait_for(lambda: topic not in self.admin.list_topics(timeout=PATIENCE).topics, "deletion")

    def delete_records(self, topic, partition, before):
        for done in self.admin.delete_records([TopicPartition(topic, partition, before)]).values():
            done.result(PATIENCE)

    def produce(self, topic, values, partition=-1, **options):
        """Writes the values, and returns once the broker has every one."""
        producer, errors = self.producer(message_max_bytes=32 << 20), []

        def delivered(error, _):
            errors.append(error)

        for value in values:
            producer.produce(topic, value, partition=partition, on_delivery=delivered, **options)
        assert producer.flush(PATIENCE) == 0
        assert not any(errors), set(map(str, errors))

    def _wait_for_leaders(self, topic, partitions):
        def led():
            asked = {TopicPartition(topic, n): OffsetSpec.latest() for n in range(partitions)}
            with contextlib.suppress(KafkaException):
                self.admin.list_topics(topic, 5)  # Or the client goes by the partitions it knew.
                answers = self.admin.list_offsets(asked, request_timeout=5).values()
                return [answer.result() for answer in answers]

        wait_for(led, f"the partitions of {topic}")


def main(port=9092):
    if listens(port):
        sys.exit(f"Port {port} is in use. Choose another with `make broker PORT=9093`.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(KeyboardInterrupt):
        print("Starting Kafka. The first start downloads it.", flush=True)
        try:
            broker = Kafka(Path(folder), port)
        except Missing as missing:
            sys.exit(str(missing))
        try:
            print(f"Kafka is at {broker.address}. Ctrl-C stops it and drops its data.", flush=True)
            signal.pause()
        finally:
            broker.kill()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
