"""`slim.py slim|full SAVED...` uses every tally and window, and prints what it reads as JSON.

Under `slim`, only the standard library, NumPy and msgspec can be imported.
"""

import contextlib
import io
import json
import pickle
import runpy
import sys

ALLOWED = {*sys.stdlib_module_names, "msgspec", "numpy", "streamtally"}
T0 = 1_700_000_000


class OnlyAllowed:
    def find_spec(self, name, path, target=None):
        # `sysconfig` imports a module of the standard library that is named for the platform.
        if name.partition(".")[0] not in ALLOWED and not name.startswith("_sysconfigdata"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def cases(st):
    """Each kind of tally, as a function of its window, with the columns of four events."""
    true, pred = [1, 1, 0, 0], [1, 0, 0, 1]
    rows = [[0.2, 0.8], [0.6, 0.4], [0.7, 0.3], [0.5, 0.5]]
    yield st.Confusion, (true, pred)
    yield st.Confusion, (list("abca"), list("abcc"))
    yield st.Scores, (true, [row[1] for row in rows])
    yield lambda window: st.ClassScores([0, 1], window=window), (true, rows)
    yield st.MultiLabel, ([{"a"}, {"a", "b"}, set(), {"b"}], [{"a"}, {"b"}, {"a"}, {"b"}])
    yield st.Paired, (true, pred, true)


def exercise(st, tally, columns):
    tally.update_many(*columns, w=[1, 2, 3, 4], t=[T0, T0 + 1, T0 + 2, T0 + 3])
    tally.update(*(column[0] for column in columns), t=T0 + 4)
    tally.save("one.tally")
    copies = [st.load("one.tally"), st.from_bytes(tally.to_bytes())]
    copies += [pickle.loads(pickle.dumps(tally)), tally.clone()]
    if not getattr(tally.window, "events", None):  # `Decay(events=)` does not merge.
        copies.append(tally + copies[0])
    return [[repr(own.metrics()), str(own.report()), own._repr_html_()] for own in copies]


def read(st, saved):
    windows = [None, st.Last(3), st.Sliding("1h"), st.Tumbling("1d")]
    for window in [*windows, st.Decay("10m"), st.Decay(events=2)]:
        for make, columns in cases(st):
            yield exercise(st, make(window=window), columns)
            yield exercise(st, st.Grouped(make(window=window), "site"), (list("xyxy"), *columns))
    for path in saved:
        yield repr(st.load(path).metrics())
    yield repr(st.load("monitor.tally", "confusion").metrics())

    counted, alert = st.Confusion(), st.Alert("recall<0.9")
    counted.update_many([1, 1, 0] * 200, [1, 0, 0] * 200)
    yield repr([counted.interval("f1"), counted.interval("f1", average="macro")])
    alert.check(counted)
    yield st.Alert.from_bytes(alert.to_bytes()).state


def lacks(st):
    scores = st.Scores()
    scores.update_many([0, 1], [0.2, 0.8])
    uses = {
        "saved monitor": lambda: st.load("monitor.tally"),
        "Estimator": lambda: st.Estimator(scores).estimate(scores, threshold=0.5),
        "plot": scores.plot,
        "to_frame": scores.to_frame,
    }
    for name in ("Monitor", "Join", "kafka", "prometheus", "river", "dask", "spark", "torch"):
        uses[name] = lambda name=name: getattr(st, name)
    for name, use in uses.items():
        try:
            use()
        except ImportError as error:
            yield name, [error.name, str(error)]


def command():
    with contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            runpy.run_module("streamtally", run_name="__main__")
        except SystemExit as end:
            return [end.code, said.getvalue()]


def main(install, *saved):
    if install == "slim":
        sys.meta_path.insert(0, OnlyAllowed())
    import streamtally

    found = {"read": list(read(streamtally, saved))}
    if install == "slim":
        found |= {"lacks": dict(lacks(streamtally)), "command": command()}
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
