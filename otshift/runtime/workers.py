"""Where independent tasks run: on this process's threads, or on joblib's workers.

Large inputs are `Shared`, so that each goes to a Dask worker once. They wait on the scheduler,
since what joblib would scatter to a worker is lost with that worker.
"""

import pickle
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from otshift.runtime.blas import single_threaded_blas
from otshift.runtime.progress import stage
from otshift.runtime.threads import Result, Task, alone, is_alone, parallel_map, thread_limit

Value = TypeVar("Value")

# In a worker: what it has been sent, by call and number. Values keep what they remember.
_received: dict[tuple[str, int], Any] = {}
_receiving = threading.Lock()


class Shared(Generic[Value]):
    """A value that many tasks read."""

    def __init__(self, key: tuple[str, int], value: Value | None, published: bool = False) -> None:
        self._key, self._value, self._published = key, value, published

    def get(self) -> Value:
        if self._value is not None:
            return self._value
        from distributed import get_client

        with _receiving:
            if self._key not in _received:
                client: Any = get_client()
                _received[self._key] = pickle.loads(client.get_dataset(_title(self._key)))
            return _received[self._key]

    def __reduce__(self) -> tuple[Any, ...]:
        return (Shared, (self._key, None, True)) if self._published else (
            _kept, (self._key, self._value)
        )  # fmt: skip


@dataclass
class Workers:
    """`backend` is None for threads. Leaving a `with` block frees what was shared."""

    backend: Any = None
    count: int = 1
    _call: str = field(default_factory=lambda: uuid.uuid4().hex)
    _keys: list[tuple[str, int]] = field(default_factory=list)

    @classmethod
    def chosen(cls, n_jobs: int | None, *, cluster_only: bool = False) -> "Workers":
        """Follow `n_jobs` and `joblib.parallel_config`. Until joblib is imported, there is none."""
        if is_alone() or (n_jobs is None and "joblib" not in sys.modules):
            return cls()
        from joblib import effective_n_jobs, parallel

        backend, configured = parallel.get_active_backend()
        local = not hasattr(backend, "client")
        if n_jobs == 1 or getattr(backend, "uses_threads", False) or (cluster_only and local):
            return cls()
        count = effective_n_jobs(n_jobs or configured or backend.default_n_jobs)
        return cls(backend, count) if count > 1 or not local else cls()

    @property
    def _client(self) -> Any:
        """Dask's, or else None."""
        return getattr(self.backend, "client", None)

    @property
    def width(self) -> int:
        """How many tasks run at once."""
        if self.backend is not None or is_alone():
            return self.count
        with single_threaded_blas() as threads:
            return thread_limit.get() or threads

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        if self._keys and (client := self._client):
            for key in self._keys:
                client.unpublish_dataset(_title(key))
            client.run(_forget, self._call, on_error="ignore")

    def share(self, value: Value) -> Shared[Value]:
        key, client = (self._call, len(self._keys)), self._client
        if client is not None:
            import cloudpickle

            client.publish_dataset(cloudpickle.dumps(value), name=_title(key))
        self._keys.append(key)
        return Shared(key, value, client is not None)

    def map(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], work: float, name: str
    ) -> list[Result]:
        """As `parallel_map`. With no `work`, tasks run one by one, and spread their parts."""
        if self.backend is None or not work:
            return parallel_map(function, tasks, work, name)
        from joblib import Parallel, delayed

        form = "generator" if self.backend.supports_return_generator else "list"
        backend = _always_remote(self.backend) if self._client else self.backend
        ahead = self.count * (4 if self._client else 2)  # With more, loky trips up on Ctrl-C.
        parallel = Parallel(self.count, backend, return_as=form, pre_dispatch=ahead)
        show, results = stage(name, len(tasks)), []
        for result in parallel(delayed(partial(_run, function, task))() for task in tasks):
            results.append(result)
            show(len(results))
        return results


@contextmanager
def jobs(n_jobs: int | None) -> Iterator[None]:
    """Give this many threads to the work inside. As in joblib, -1 is one for each core."""
    if n_jobs is not None and n_jobs < 0:
        from joblib import cpu_count

        n_jobs = max(cpu_count() + 1 + n_jobs, 1)
    token = thread_limit.set(n_jobs or thread_limit.get())
    try:
        yield
    finally:
        thread_limit.reset(token)


def _always_remote(dask: Any) -> Any:
    """joblib would run the tasks in this process if the cluster has just one thread."""

    class Remote(type(dask)):  # type: ignore[misc]
        def effective_n_jobs(self, n_jobs: int) -> int:
            return max(dask.effective_n_jobs(n_jobs), 2)

    return Remote(client=dask.client, **dask.submit_kwargs)


def _run(function: Callable[[Task], Result], task: Task) -> Result:
    with alone(), single_threaded_blas():
        return function(task)


def _title(key: tuple[str, int]) -> str:
    return "otshift-{}-{}".format(*key)


def _kept(key: tuple[str, int], value: Value) -> Shared[Value]:
    """A local process cannot be told when a call ends, so it keeps the latest call's values."""
    for old in [old for old in _received if old[0] != key[0]]:
        del _received[old]
    return Shared(key, _received.setdefault(key, value))


def _forget(call: str) -> None:
    for key in [key for key in list(_received) if key[0] == call]:
        _received.pop(key, None)
