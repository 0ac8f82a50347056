"""The exception that is particular to otshift, and the wording that messages share."""

import shlex
from contextvars import ContextVar

EXTRAS = {  # As in pyproject.toml.
    "dask": ["dask[distributed]>=2024.8"],
    "embed": ["sentence-transformers>=5", "transformers>=5"],
}


class ConvergenceError(RuntimeError):
    """A solve ended before its interval was as narrow as asked.

    Attributes
    ----------
    lower, upper : float
        Proved bounds on the value, all the same.
    tol : float
        The relative width that was asked for.
    """

    def __init__(self, lower: float, upper: float, tol: float) -> None:
        super().__init__(lower, upper, tol)
        self.lower, self.upper, self.tol = lower, upper, tol

    def __str__(self) -> str:
        hint = "" if self.lower else " Or else it is too near 0 for float64 to resolve."
        return (
            f"The value lies in [{self.lower:.9g}, {self.upper:.9g}], but the solver could not "
            f"narrow that to tol={self.tol:g}. Raise max_iter if you set it, or loosen tol.{hint}"
        )


on_command_line: ContextVar[bool] = ContextVar("on_command_line", default=False)


def option(name: str, value: object = ...) -> str:
    """Spell an option for a message, as it is typed in Python or on the command line."""
    if not on_command_line.get():
        return f"{name}={'' if value is ... else repr(value)}"
    flag = "--" + name.replace("_", "-")
    if value is ... or value is True:
        return flag
    if value is False:
        return f"--no-{flag[2:]}"
    values = value if isinstance(value, list) else [value]
    return " ".join(f"{flag} {shlex.quote(str(part))}" for part in values)


def missing_extra(extra: str, purpose: str) -> ImportError:
    """Name the extra's own packages, which install alike beside a clone, a wheel or a git URL."""
    packages = " ".join(f'"{requirement}"' for requirement in EXTRAS[extra])
    return ImportError(f"{purpose} needs the {extra} extra: pip install {packages}")
