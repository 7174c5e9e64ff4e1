"""Builds the compiled core. Everything else is declared in pyproject.toml."""

import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

CORE = Path("src/streamtally/_core")

# No -march=native, so that a wheel runs on any machine of its platform. No -ffast-math and no fused
# multiply-add, so that the checks for NaN survive and sums round the same way everywhere.
# Nothing here traps on floating-point flags, and saying so lets comparisons be vectorised.
FLAGS = ["/O2"] if sys.platform == "win32" else ["-O3", "-ffp-contract=off", "-fno-trapping-math"]

native = Extension(
    "streamtally._core.native",
    sources=[(CORE / "native.pyx").as_posix()],
    depends=sorted(path.as_posix() for kind in ("*.pxi", "*.h") for path in CORE.glob(kind)),
    include_dirs=[CORE.as_posix()],
    extra_compile_args=FLAGS,
)

setup(ext_modules=cythonize([native], language_level=3))
