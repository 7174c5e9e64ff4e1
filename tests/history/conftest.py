from command.conftest import run, write  # noqa: F401
from monitor.conftest import state  # noqa: F401
