"""An output file is written whole or not at all."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replaced_at_end(name: str | None, inputs: list[str]) -> Iterator[Path | None]:
    """Yield a draft that takes the file's place on success. A bad place fails before the work."""
    if name is None:
        yield None
        return
    path = Path(name).expanduser().resolve()
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    if path.suffix.lower() not in (".html", ".htm") or path in (Path(i).resolve() for i in inputs):
        raise ValueError(f"--report takes the name of an .html file to write, not {name!r}.")
    draft = path.with_name(f".otshift-{secrets.token_hex(4)}")
    try:
        draft.touch()
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None
    draft.unlink()  # So that a run which is killed leaves nothing behind.
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
