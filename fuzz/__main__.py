"""`make fuzz`: builds the core with sanitizers, and runs the cases on that build."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from .build import ROOT, build

parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
parser.add_argument("--seconds", type=float, default=60)
parser.add_argument("--seed", type=int, default=int(time.time()))
parser.add_argument("--folder", type=Path, default=ROOT / "build" / "fuzz")
options = parser.parse_args()
folder = options.folder.resolve()

# Python itself has no sanitizer, so the runtime must be loaded first; and with it the C++ library,
# or the runtime cannot pass on Arrow's exceptions.
libraries = [
    subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
    for name in ("libasan.so", "libstdc++.so.6")
]
environment = os.environ | {
    "LD_PRELOAD": " ".join(libraries),
    "ASAN_OPTIONS": "detect_leaks=0",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "PYTHONMALLOC": "malloc",
    "PYTHONPATH": os.pathsep.join(map(str, (build(folder), ROOT / "tests"))),
}
print(f"Seed {options.seed}. The input being tried is in {folder / 'case'}.", flush=True)
command = [sys.executable, "-m", "fuzz.run", folder, str(options.seed), str(options.seconds)]
sys.exit(subprocess.run(command, cwd=ROOT, env=environment).returncode != 0)
