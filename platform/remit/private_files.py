"""Files that hold content, for their owner alone."""

import os
import tempfile
from pathlib import Path

from remit.errors import RemitError


def write_private(path: Path, content: bytes) -> None:
    """Whole or not at all, and with mode 0600 whatever the mode of the file that it replaces."""
    try:
        if path.exists() and not path.is_file():
            raise OSError(0, "It is not a regular file")
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".remit-") as folder:
            descriptor, draft = tempfile.mkstemp(dir=folder)
            with os.fdopen(descriptor, "wb") as opened:
                opened.write(content)
            Path(draft).replace(path)
    except OSError as error:
        raise RemitError(
            f"Cannot write {path}: {error.strerror}. Name a file in a folder that exists and that "
            "you may write."
        ) from None
