"""Room for a process that holds many sockets."""

import resource
import sys
from contextlib import suppress

_OPEN_FILES = 10_240 if sys.platform == "darwin" else 65_536


def allow_connections() -> None:
    """A process often starts with leave to open 256 or 1,024 files, and may take more."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
