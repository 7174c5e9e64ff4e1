import os
import shutil
from pathlib import Path

import pytest

import streamtally

from .cases import FROZEN


@pytest.fixture(autouse=True)
def in_a_folder_with_the_reference(tmp_path, monkeypatch):
    # From the new folder, a relative PYTHONPATH would lead `watch` to another streamtally.
    source = Path(streamtally.__file__).resolve().parents[1]
    monkeypatch.setenv("PYTHONPATH", str(source), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    shutil.copy(FROZEN / "saved" / "reference.tally", tmp_path)
