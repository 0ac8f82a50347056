"""What the public functions share: the solver's options, and the plain twin of a `solve_*`."""

import inspect
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ParamSpec

Arguments = ParamSpec("Arguments")

SOLVERS = ("auto", "lp")


@dataclass(frozen=True)
class SolverOptions:
    """How a number is found. None of these changes which number it is."""

    tol: float = 1e-3
    solver: str = "auto"
    max_iter: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        check_number("tol", self.tol, least=0, below=1)
        check_choice("solver", self.solver, SOLVERS)
        check_choice("progress", self.progress, (True, False))
        limit = self.max_iter
        if limit is not None and not (isinstance(limit, Integral) and limit >= 0):
            raise ValueError(f"max_iter must be None or a whole number from 0, not {limit!r}.")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not isinstance(value, str | Real) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_number(name: str, value: Any, least: float, below: float = math.inf) -> None:
    if not (isinstance(value, Real) and least <= float(value) < below):
        limit = "finite" if below == math.inf else f"below {below:g}"
        raise ValueError(f"{name} must be a number, at least {least:g} and {limit}, not {value!r}.")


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
