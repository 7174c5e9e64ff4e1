"""Bad messages, brokers that cannot be used, stores that cannot be written, and secrets."""

import contextlib
import sqlite3
from collections import Counter
from pathlib import Path

import psycopg
import pytest
from services import kafka as broker
from services import postgres as database
from services.process import HOST, free_port, wait_for

from .actors import as_options, both_stores, stored, stored_events

TABLE = "streamtally_checkpoints"
BAD = [
    (b"{not json", "malformed_json"),
    (b"", "malformed_json"),
    (b"\x00\x00\x00\x00\x07\xff\xfe", "needs_registry"),
    (b'{"y_true": "cat", "y_pred": "cat"}{"y_true": "cat", "y_pred": "cat"}', "malformed_json"),
    (None, "tombstone"),
    (b'{"y_pred": "cat"}', "missing_true"),
    (b'{"y_true": "cat", "y_pred": null}', "missing_pred"),
    (b'{"y_true": ["cat", "dog"], "y_pred": "cat"}', "wrong_type"),
    (b"[1, 2]", "wrong_type"),
    (b'{"y_true": "cat", "y_pred": "cat", "x": "%b"}' % (b"x" * (17 << 20)), "too_large"),
    (b'{"y_true": "cat", "x": %b}' % (b"[" * 100_000 + b"]" * 100_000), "too_large"),
]
LOGIN = {
    "security.protocol": "SASL_PLAINTEXT",
    "sasl.mechanism": "PLAIN",
    "sasl.username": broker.USER,
}


def test_each_bad_message_is_counted_once_and_costs_no_other(kafka, stream, watch, state):
    for runs in (1, 2):
        # Bad ones come first and last, where a batch has nothing good to go by.
        mixed = [value for bad, _ in BAD for value in (bad, *stream.events(20))]
        kafka.produce(stream.topic, [*mixed, None], partition=0)
        kafka.produce(stream.topic, [b"{"], partition=1)
        reasons = [reason for _, reason in BAD] + ["tombstone", "malformed_json"]
        skipped = dict(Counter(reasons * runs))
        stream.check(watch(stream, "--until-end").report(), skipped)
    stream.check(stored(state), skipped)


def test_strict_stops_at_a_bad_message(kafka, stream, watch):
    kafka.produce(stream.topic, [*stream.events(5), b"{"], partition=0)
    assert "offset 5" in watch(stream, "--until-end", "--strict").error()


def test_a_wrong_field_name_is_an_error_that_spoils_no_checkpoint(stream, watch):
    stream.send(100)
    assert "'y_pred'" in watch(stream, "--until-end", "--pred", "y_pread").error()
    stream.check(watch(stream, "--until-end").report())


def test_an_unreachable_broker(launch):
    address = f"{HOST}:{free_port()}"
    watcher = launch(f"kafka://{address}/events", "-X", "ssl.key.password=open-sesame")
    assert address in watcher.error()
    assert "open-sesame" not in watcher.stdout + watcher.stderr


def test_a_missing_topic(kafka, launch):
    assert "no-such-topic" in launch(kafka.url("no-such-topic")).error()


def test_a_failed_login(kafka, stream, launch):
    settings = as_options(LOGIN | {"sasl.password": "open-sesame"})
    watcher = launch(f"kafka://{kafka.sasl_address}/{stream.topic}", *settings)
    assert "authentication failed" in watcher.error().lower()
    assert "open-sesame" not in watcher.stdout + watcher.stderr


@pytest.mark.parametrize(
    "setting", ["sasl.password:open-sesame", "sasl.pasword=open-sesame", "sasl.jaas.config=sesame"]
)
def test_a_mistyped_setting_is_refused_without_its_value(kafka, launch, tmp_path, setting):
    (tmp_path / "client.properties").write_text(f"{setting}\nno.such.setting=1\n")
    for options in (["-X", setting], ["-F", tmp_path / "client.properties"]):
        watcher = launch(kafka.url("events"), *options)
        assert "sesame" not in watcher.error() + watcher.stdout


def rows_of(url):
    with psycopg.connect(url) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        return [connection.execute(f"TABLE {name}").fetchall() for (name,) in tables.fetchall()]


@pytest.mark.parametrize(
    ("way", "state"), [("-X", "sqlite"), ("-F", "postgres")], indirect=["state"]
)
def test_a_login_works_and_its_secrets_go_nowhere(kafka, stream, launch, state, tmp_path, way):
    stream.send(100)
    settings = LOGIN | {"sasl.password": broker.PASSWORD, "debug": "conf,security"}
    file = tmp_path / "client.properties"
    file.write_text("# A comment\n\n" + "".join(f"{k} = {v}\n" for k, v in settings.items()))
    options = as_options(settings) if way == "-X" else ["-F", file]
    source = f"kafka://{kafka.sasl_address}/{stream.topic}"
    options += ["--format", "json"]
    watcher = launch(source, "--state", state, "--group", stream.group, "--until-end", *options)
    stream.check(watcher.report())
    kept = repr(rows_of(state) if way == "-F" else Path(state).read_bytes())
    assert stream.topic in kept
    for secret in (broker.PASSWORD, database.PASSWORD):
        assert secret not in watcher.stdout + watcher.stderr + kept + repr(stored(state))


@pytest.mark.parametrize("fault", ["password", "port", "query", "syntax"])
def test_a_database_that_cannot_be_opened_keeps_its_password(stream, postgres, launch, fault):
    url = {
        "password": postgres.url(password="open-sesame"),
        "port": f"postgresql://tally:open-sesame@{HOST}:{free_port()}/state",
        "query": f"postgresql://{HOST}:{postgres.port}/postgres?user=tally&password=open-sesame",
        "syntax": postgres.url(password="open-sesame%zz"),
    }[fault]
    watcher = launch(stream.kafka.url(stream.topic), "--state", url)
    assert ("percent-encoded" if fault == "syntax" else HOST) in watcher.error()
    assert "sesame" not in watcher.stdout + watcher.stderr


def test_a_file_that_is_no_store_is_left_alone(stream, watch, state):
    Path(state).write_text("y_true,y_pred\n" * 100)
    assert "state.db" in watch(stream).error()
    assert Path(state).read_text() == "y_true,y_pred\n" * 100


@contextlib.contextmanager
def refusing_writes(state):
    """A trigger refuses them, since file permissions do not bind root."""
    if state.startswith("postgresql:"):
        with psycopg.connect(state, autocommit=True) as connection:
            connection.execute(f"ALTER TABLE {TABLE} ADD CONSTRAINT stop CHECK (false) NOT VALID")
            yield
            connection.execute(f"ALTER TABLE {TABLE} DROP CONSTRAINT stop")
    else:
        with contextlib.closing(sqlite3.connect(state, timeout=60)) as connection:
            refuse = "BEGIN SELECT RAISE(ABORT, 'disk is full'); END"
            connection.execute(f"CREATE TRIGGER stop BEFORE UPDATE ON {TABLE} {refuse}")
            yield
            connection.execute("DROP TRIGGER stop")


@both_stores
def test_a_checkpoint_that_cannot_be_written_stops_the_run_and_loses_nothing(stream, watch, state):
    stream.send(100)
    watcher = watch(stream)
    wait_for(lambda: watcher.alive() and stored_events(state) == stream.total, "a checkpoint")
    with refusing_writes(state):
        stream.send(100)
        assert "checkpoint" in watcher.error()
        assert database.PASSWORD not in watcher.stderr
    assert stored_events(state) == 200
    stream.check(watch(stream, "--until-end").report())
