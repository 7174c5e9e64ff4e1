from command.conftest import log, run, write  # noqa: F401
from kafka.conftest import launch  # noqa: F401
from watch.conftest import watch  # noqa: F401
