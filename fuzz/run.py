"""Tries damaged input until the time is up, or something other than our own error comes of it."""

import faulthandler
import sys
import time
from collections import Counter
from pathlib import Path
from random import Random

from limits.damage import TARGETS

from streamtally._core import native

STUCK_SECONDS = 120

folder, seed, seconds = Path(sys.argv[1]), sys.argv[2], float(sys.argv[3])
core = Path(native.__file__)
if folder not in core.parents or b"__asan_init" not in core.read_bytes():
    sys.exit(f"{core} is not the build with sanitizers.")

for name, target in TARGETS.items():
    accepted = Counter()
    # Processor time, so that a busy machine tries as many cases.
    end = time.process_time() + seconds / len(TARGETS)
    while time.process_time() < end:
        faulthandler.dump_traceback_later(STUCK_SECONDS, exit=True)
        accepted[target(Random(f"{seed} {accepted.total()}"), folder / "case")] += 1
    print(f"{name}: {accepted[True]:,} read, {accepted[False]:,} refused", flush=True)
