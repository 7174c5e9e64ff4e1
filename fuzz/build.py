"""Copies the package to a folder, and builds its core there under AddressSanitizer and UBSan."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SANITIZE = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
# Python's own flags include -fwrapv, which would hide signed overflow from UBSan.
FLAGS = f"{SANITIZE} -g1 -fno-omit-frame-pointer -fno-wrapv"


def build(folder):
    """The folder to import from. The core is compiled again only when its source has changed."""
    built = shutil.ignore_patterns("*.so", "*.pyd", "*.c", "__pycache__", "*.egg-info")
    shutil.copytree(ROOT / "src", folder / "src", ignore=built, dirs_exist_ok=True)
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy2(ROOT / name, folder)
    subprocess.run(
        [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"],
        cwd=folder,
        env=os.environ | {"CFLAGS": FLAGS, "LDFLAGS": SANITIZE},
        check=True,
    )
    return folder / "src"
