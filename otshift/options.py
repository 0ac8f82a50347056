"""What the public functions share: the solver's options, and the plain twin of a `solve_*`."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Choice = TypeVar("Choice")

SOLVERS = ("auto", "lp")


@dataclass(frozen=True)
class SolverOptions:
    """How a number is found. None of these changes which number it is."""

    tol: float = 1e-3
    solver: str = "auto"
    max_iter: int | None = None
    progress: bool = True

    @classmethod
    def checked(cls, tol: Any, solver: Any, max_iter: Any, progress: Any) -> "SolverOptions":
        if max_iter is not None and not (isinstance(max_iter, Integral) and int(max_iter) >= 0):
            raise ValueError(f"max_iter must be None or a whole number from 0, not {max_iter!r}.")
        return cls(
            number("tol", tol, least=0, below=1),
            choice("solver", solver, SOLVERS),
            None if max_iter is None else int(max_iter),
            bool(progress),
        )


def choice(name: str, value: object, choices: Sequence[Choice]) -> Choice:
    """Return the choice that equals `value`, which makes a numpy scalar a plain one."""
    if not isinstance(value, str | Real) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return choices[choices.index(value)]


def number(name: str, value: object, least: float, below: float = 1e30) -> float:
    if not (isinstance(value, Real) and least <= float(value) < below):
        raise ValueError(
            f"{name} must be a number, at least {least:g} and below {below:g}, not {value!r}."
        )
    return float(value)


def value_only(solve: Callable[Arguments, Any], summary: str) -> Callable[Arguments, float]:
    """Return the twin of a `solve_*` function: the same parameters, and the value as a float."""

    def twin(*args: Arguments.args, **kwargs: Arguments.kwargs) -> float:
        return float(solve(*args, **kwargs))

    sections = inspect.getdoc(solve) or ""
    parameters = sections[sections.find("Parameters") : sections.find("Returns")]
    twin.__doc__ = f"{inspect.cleandoc(summary)}\n\n{parameters}"
    twin.__name__ = twin.__qualname__ = solve.__name__.removeprefix("solve_")
    twin.__module__ = solve.__module__
    twin.__signature__ = inspect.signature(solve).replace(return_annotation=float)  # type: ignore[attr-defined]
    return twin
