"""How far apart two labelled datasets are, and how far their labels have shifted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otshift import nn as nn
    from otshift.analysis.matrix import DistanceMatrix as DistanceMatrix
    from otshift.analysis.matrix import pairwise as pairwise
    from otshift.analysis.permutation import PermutationResult as PermutationResult
    from otshift.analysis.permutation import permutation_test as permutation_test
    from otshift.analysis.ranking import Ranking as Ranking
    from otshift.analysis.ranking import rank_sources as rank_sources
    from otshift.data.adapter import load as load
    from otshift.data.dataset import Dataset as Dataset
    from otshift.data.table import ClassTable as ClassTable
    from otshift.distance.result import OTDDResult as OTDDResult
    from otshift.distance.solve import otdd as otdd
    from otshift.distance.solve import solve_otdd as solve_otdd
    from otshift.errors import ConvergenceError as ConvergenceError
    from otshift.nn.ldrot.estimator import LDROT as LDROT
    from otshift.shift.bounds import AnticausalBound as AnticausalBound
    from otshift.shift.bounds import RiskBound as RiskBound
    from otshift.shift.bounds import anticausal_bound as anticausal_bound
    from otshift.shift.bounds import least_target_loss as least_target_loss
    from otshift.shift.bounds import target_risk_bound as target_risk_bound
    from otshift.shift.priors.estimator import PriorEstimator as PriorEstimator
    from otshift.shift.priors.estimator import estimate_priors as estimate_priors
    from otshift.shift.priors.result import PriorEstimate as PriorEstimate
    from otshift.shift.result import LabelShiftResult as LabelShiftResult
    from otshift.shift.solve import label_shift as label_shift
    from otshift.shift.solve import solve_label_shift as solve_label_shift

__version__ = "0.1.0"

# Each name is imported on first use, which keeps `import otshift` quick.
_MODULES = {
    "AnticausalBound": "shift.bounds",
    "ClassTable": "data.table",
    "ConvergenceError": "errors",
    "Dataset": "data.dataset",
    "DistanceMatrix": "analysis.matrix",
    "LDROT": "nn.ldrot.estimator",
    "LabelShiftResult": "shift.result",
    "OTDDResult": "distance.result",
    "PermutationResult": "analysis.permutation",
    "PriorEstimate": "shift.priors.result",
    "PriorEstimator": "shift.priors.estimator",
    "Ranking": "analysis.ranking",
    "RiskBound": "shift.bounds",
    "anticausal_bound": "shift.bounds",
    "estimate_priors": "shift.priors.estimator",
    "label_shift": "shift.solve",
    "least_target_loss": "shift.bounds",
    "load": "data.adapter",
    "otdd": "distance.solve",
    "pairwise": "analysis.matrix",
    "permutation_test": "analysis.permutation",
    "rank_sources": "analysis.ranking",
    "solve_label_shift": "shift.solve",
    "solve_otdd": "distance.solve",
    "target_risk_bound": "shift.bounds",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "nn":
        return import_module("otshift.nn")
    if name not in _MODULES:
        raise AttributeError(f"module 'otshift' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"otshift.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "nn"})
