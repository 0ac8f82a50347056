"""Runs a command, and turns whatever goes wrong into one message and an exit status."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from otshift.cli.arguments import ABOVE, FAILED, PER_FILE, parser
from otshift.errors import ConvergenceError, missing_extra, on_command_line, option

INTERRUPTED = 130
CONNECTING_SECONDS = 10


def main(arguments: Sequence[str] | None = None) -> int:
    chosen = parser().parse_args(arguments)
    token = on_command_line.set(True)
    try:
        return _run(chosen)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # The reader has seen enough. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except Exception as error:
        _say(_message(error, chosen.command in ("compare", "priors")))
        return FAILED
    finally:
        on_command_line.reset(token)


def _run(chosen: Namespace) -> int:
    from otshift.cli import commands
    from otshift.cli.output import replaced_at_end

    inputs = [*chosen.files, *chosen.label_file]
    with replaced_at_end(chosen.report, inputs) as draft, _cluster(chosen.scheduler):
        findings = getattr(commands, chosen.command)(chosen)
        excesses = commands.excesses(findings, chosen)
        text = (
            json.dumps(findings.as_json(), indent=2, allow_nan=False)
            if chosen.json
            else str(findings)
        )
        if draft is not None:
            from otshift.report.page import page

            draft.write_text(page(findings), "utf-8")
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    for excess in excesses:
        _say(excess)
    return ABOVE if excesses else 0


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise missing_extra("dask", "--scheduler") from None
    from joblib import parallel_config

    try:
        client = Client(address, timeout=CONNECTING_SECONDS)
    except (OSError, ValueError) as error:
        raise ValueError(f"No Dask scheduler answers at {address!r}: {error}") from error
    with client, parallel_config(backend="dask"):
        yield


def _message(error: Exception, two_files: bool) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{os.fspath(error.filename)!r}: {error.strerror}."
    if not isinstance(error, ValueError | OSError | ImportError | MemoryError | ConvergenceError):
        return f"{type(error).__name__}: {error}"
    text = str(error) or "Out of memory."
    if two_files and any(f"{option(name)} " in text for name in PER_FILE[3:7]):
        text += " If the two files differ in this, give the option twice."
    return text


def _say(message: str) -> None:
    from otshift.display.summary import printable

    print(f"otshift: {printable(' '.join(message.splitlines()))}", file=sys.stderr)
