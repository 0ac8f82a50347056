"""What the public functions share: the solver's options, and the plain twin of a `solve_*`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar

import numpy as np

from otshift.errors import option

Arguments = ParamSpec("Arguments")
Choice = TypeVar("Choice")

SOLVERS = ("auto", "lp", "sinkhorn", "dual")
SMALLEST_REG = 1e-200


@dataclass(frozen=True)
class SolverOptions:
    """How a number is found. None of these changes which number it is."""

    tol: float = 1e-3
    solver: str = "auto"
    max_iter: int | None = None
    seed: int = 0
    progress: bool = True
    n_jobs: int | None = None

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> "SolverOptions":
        """Check these options among a function's arguments."""
        n_jobs = given["n_jobs"]
        if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs):
            raise ValueError(
                f"{option('n_jobs')} takes a whole number other than 0, not {n_jobs!r}."
            )
        return cls(
            number("tol", given["tol"], least=0, below=1),
            choice("solver", given["solver"], SOLVERS),
            count("max_iter", given["max_iter"]),
            checked_seed(given["random_state"]),
            flag("progress", given["progress"]),
            None if n_jobs is None else int(n_jobs),
        )

    def without_entropy(self) -> "SolverOptions":
        """Return the options for a part of the work that `reg` does not apply to."""
        return replace(self, solver="auto") if self.solver == "dual" else self


def checked_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8))
    return count("random_state, unless it is a numpy generator,", random_state) or 0


def checked_reg(reg: Any, solver: str = "auto") -> float | None:
    """Return `reg`, if the solver can honour it."""
    if reg is None:
        if solver == "dual":
            raise ValueError('solver="dual" climbs the entropic semi-dual, so it needs reg=.')
        return None
    if not (isinstance(reg, Real) and SMALLEST_REG <= float(reg) <= 1 / SMALLEST_REG):
        raise ValueError(f"reg must be a positive number, or None for no entropy, not {reg!r}.")
    if solver == "lp":
        raise ValueError('solver="lp" cannot honour reg=. Use "auto", "sinkhorn" or "dual".')
    return float(reg)


def checked_weights(feature_weight: Any, label_weight: Any) -> tuple[float, float]:
    """Return the weights of the two parts of a cost."""
    feature_weight = number("feature_weight", feature_weight, least=0)
    label_weight = number("label_weight", label_weight, least=0)
    if not feature_weight and not label_weight:
        raise ValueError("feature_weight and label_weight are both 0, so nothing is compared.")
    return feature_weight, label_weight


def flag(name: str, value: object) -> bool:
    if not (isinstance(value, Integral | np.bool_) and value in (0, 1)):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def count(name: str, value: Any) -> int | None:
    if value is not None and not (isinstance(value, Integral) and int(value) >= 0):
        raise ValueError(f"{name} must be None or a whole number from 0, not {value!r}.")
    return None if value is None else int(value)


def positive(name: str, value: Any) -> int | None:
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1
    ):
        raise ValueError(f"{option(name)} takes a whole number from 1, not {value!r}.")
    return None if value is None else int(value)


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


def with_defaults(solve: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Return every option of a `solve_*` function. Those that it does not name are in "reading"."""
    bound = inspect.signature(solve).bind(None, None, **options)
    bound.apply_defaults()
    return dict(list(bound.arguments.items())[2:])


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
