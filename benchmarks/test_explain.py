"""How often the right slice is named, and a wrong one. All simulated."""

import pytest

from tests.explain import logs

RUNS = 400
# Each with the slice that should come first, and the least share of runs; or the most with any.
CASES = {
    "no bad slice": (logs.slices, None, 0.05),
    "1% of rows at 15% errors": (lambda seed: logs.slices(seed, logs.PAIR, 0.15), logs.PAIR, 0.95),
    "0.5% at 20%": (lambda seed: logs.slices(seed, logs.TRIPLE, 0.2), logs.TRIPLE, 0.95),
    "a hard value from 20% to 40%": (
        lambda seed: logs.change(logs.two_days(seed)).slices,
        None,
        0.05,
    ),
    "and 2.5% of rows gain 8 points": (
        lambda seed: logs.change(logs.two_days(seed, 0.08)).slices,
        logs.WORSE,
        0.9,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_slice_that_is_named(name, record_property):
    slices, key, target = CASES[name]
    firsts = [found[0].key for found in map(slices, range(RUNS)) if found]
    share = (len(firsts) if key is None else firsts.count(key)) / RUNS
    holds = share <= target if key is None else share >= target
    row = {"slices": name, "named": f"{'any' if key is None else 'it, first'}: {share:.1%}"}
    record_property("row", row | {"target": f"{target:.0%}", "holds": "yes" if holds else "NO"})
