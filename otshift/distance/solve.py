"""`otdd` and `solve_otdd`."""

from collections.abc import Callable
from typing import Any

from otshift.distance.request import Request
from otshift.distance.result import OTDDResult
from otshift.distance.tabulated import quickest
from otshift.options import SolverOptions, value_only
from otshift.runtime.progress import progress_bar
from otshift.runtime.workers import jobs


def solve_otdd(
    a: Any,
    b: Any,
    method: str = "gaussian",
    *,
    p: int = 2,
    metric: str | Callable[..., Any] = "euclidean",
    feature_weight: float = 1,
    label_weight: float = 1,
    class_costs: Any = None,
    reg: float | None = None,
    debias: bool = True,
    max_samples: int | None = None,
    standardize: bool = False,
    pseudo_labels: int | bool = False,
    tol: float = SolverOptions.tol,
    solver: str = SolverOptions.solver,
    device: Any = None,
    max_iter: int | None = SolverOptions.max_iter,
    random_state: Any = None,
    n_jobs: int | None = None,
    progress: bool = SolverOptions.progress,
    **reading: Any,
) -> OTDDResult:
    """Return the optimal transport dataset distance, with its proof, plan and class tables.

    The distance is the least cost of moving one dataset onto the other, to the power `1 / p`,
    where moving a row costs::

        feature_weight * metric(x, x') ** p + label_weight * class_cost(y, y')

    Parameters
    ----------
    a, b : Dataset, (x, y) pair, or any container or path that `Dataset` takes
        The two label sets need not share anything. If `label_weight` is 0, none are needed.
    method : {"gaussian", "exact", "upper_bound", "diagonal", "means"}
        The class cost: the Bures-Wasserstein cost between Gaussians fitted to the two classes,
        the transport cost between their rows, an upper bound on that, the first with diagonal
        covariances, or the squared distance between the means.
    p : {2, 1}
        With 1, the only method is "exact".
    metric : {"euclidean", "cosine"} or callable
        With any but "euclidean", the only method is "exact". A callable takes two float64 arrays
        of rows and returns the matrix of their distances or, far more slowly, takes two rows and
        returns one distance. It is called from several threads.
    feature_weight, label_weight : float
        The weights of the two parts of the cost.
    class_costs : ClassTable, data frame or array of shape (classes of a, classes of b), optional
        Class costs to use in place of the method's, such as those of an earlier result.
    reg : float, optional
        Adds `reg * KL(plan | product of the weights)` to the cost of a plan between rows. It is in
        the units of the cost. The class costs stay as they are.
    debias : bool
        With `reg`, whether to take off half of each dataset's entropic cost to itself, so that a
        dataset is at 0 from itself. This is the Sinkhorn divergence.
    max_samples : int, optional
        The most rows of each dataset to move: a seeded sample, stratified by class. Means and
        covariances still come from all rows. The interval is then for the sample's distance.
    standardize : bool
        Whether to give each feature mean 0 and variance 1 over both datasets together.
    pseudo_labels : int or bool
        Labels a dataset that has none by k-means: with this many clusters or, if True, with as
        many as the other has classes.
    tol : float
        The solve ends when `upper - lower <= tol * upper + 1e-6 * scale`, where `scale` is the
        root-mean-square spread of both datasets together.
    solver : {"auto", "lp", "sinkhorn", "dual"}
        How the number is found: in the fastest way, by the simplex (without `reg`), by Sinkhorn's
        method, or by stochastic ascent of the semi-dual (with `reg`).
    device : str or torch.device, optional
        "cpu", "cuda" or "cuda:N". By default, where the data is.
    max_iter : int, optional
        The most pivots, or steps, for each transport problem. By default there is no limit.
    random_state : int or numpy generator, optional
        Seeds every sample, and k-means. The default gives the same number on each run.
    n_jobs : int, optional
        The threads to use: by default as many as BLAS has, and with -1 one for each core. Under
        `joblib.parallel_config(backend="dask")`, a large problem's passes run on the cluster.
    progress : bool
        Whether a terminal or notebook shows a bar after two seconds.
    **reading
        How `a` and `b` are read, such as `label`, `drop` and `embed`. See `otshift.load`.

    Raises
    ------
    ValueError
        If a dataset or an option is not valid.
    ConvergenceError
        If the interval cannot be narrowed to `tol`. It carries the interval.

    Returns
    -------
    OTDDResult
    """
    request = Request.checked(locals())
    with progress_bar(request.options.progress), jobs(request.options.n_jobs):
        a, b = request.read({"a": a, "b": b}, reading)
        with request.comparing(a, b) as comparison:
            outcome = quickest(comparison, request.reg, request.debias)
    return OTDDResult.of(a, b, comparison, outcome)


otdd = value_only(
    solve_otdd,
    """Return the optimal transport dataset distance between two labelled datasets, as a float.

    It is computed on all rows, unless `max_samples` is set, and is proved to be within `tol` above
    the true value.
    `solve_otdd` gives the definition, and returns the proof and the plan too.
    """,
)
