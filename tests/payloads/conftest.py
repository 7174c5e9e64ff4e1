from command.conftest import run, write  # noqa: F401
from sources.conftest import read  # noqa: F401
