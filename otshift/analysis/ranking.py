"""`rank_sources`."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from otshift.analysis.measures import Measure, Pair, Screen, interval_of, measure_for
from otshift.analysis.naming import by_name
from otshift.arrays import Floats
from otshift.data.dataset import Dataset, notes_of
from otshift.display.summary import Summarised, Summary, as_frame, proved
from otshift.options import positive
from otshift.runtime.progress import progress_bar
from otshift.runtime.workers import Workers, jobs

SHOWN = 30


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Summarised):
    """Sources, nearest first. It iterates and indexes as `(name, distance)` pairs.

    Attributes
    ----------
    names : tuple
    distances : ndarray
        The same as `upper`.
    lower, upper : ndarray
        Proved bounds. Sources whose intervals overlap could be in either order.
    beyond : dict
        With `top`, a proved lower bound for each of the other sources, by name.
    measure : str
        "OTDD" or "label shift".
    notes : tuple of str
        What was left out in reading the datasets.
    """

    names: tuple[Hashable, ...]
    lower: Floats
    upper: Floats
    beyond: dict[Hashable, float]
    measure: str
    notes: tuple[str, ...]

    @property
    def distances(self) -> Floats:
        return self.upper

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[tuple[Hashable, float]]:
        return zip(self.names, self.upper.tolist(), strict=True)

    def __getitem__(self, place: Any) -> Any:
        return list(self)[place]

    def to_frame(self) -> Any:
        """Return a pandas frame, with a row for each source."""
        values = np.column_stack([self.upper, self.lower, self.upper])
        return as_frame(values, self.names, ("distance", "lower", "upper"))

    def plot(self, ax: Any = None) -> Any:
        """Draw a bar for each source, on `ax` or on a new figure. Return the axes."""
        from otshift.display import charts

        return charts.ranked_bars(self.upper, self.names, f"The {self.measure} to the target", ax)

    def summary(self, most: int | None = SHOWN) -> Summary:
        """Return what it prints as, with the `most` nearest sources."""
        table = [["source", self.measure, "proved to lie in"]] + [
            [str(name), f"{upper:.6g}", proved(lower, upper)]
            for name, lower, upper in zip(self.names[:most], self.lower, self.upper, strict=False)
        ]
        below = [f"[the nearest {most} of {len(self):,}]"] if len(table) <= len(self) else []
        if self.beyond:
            below.append(f"[the top {len(self):,} of {len(self) + len(self.beyond):,}]")
        return Summary(["Sources, nearest first"], table, below)


def rank_sources(
    target: Any, sources: Any, *, top: int | None = None, measure: str = "otdd", **options: Any
) -> Ranking:
    """Order some sources by their distance from a target, nearest first.

    Parameters
    ----------
    target : anything that `otdd` or `label_shift` takes
    sources : list of the same, or dict by name
    top : int, optional
        Return only this many: the same, with the same values, as the full ranking starts with.
        Work on a source stops once it is proved to be further away.
    measure, **options
        As for `pairwise`.

    Returns
    -------
    Ranking
    """
    chosen, reading = measure_for(measure, options)
    top, named = positive("top", top), by_name(sources, "sources")
    sides = {str(name): data for name, data in named.items()}
    own = "target"
    while own in sides:
        own += "'"
    with progress_bar(chosen.options.progress), jobs(chosen.options.n_jobs):
        datasets = chosen.read({own: target, **sides}, reading)
        with Workers.chosen(chosen.options.n_jobs) as workers:
            race = _Race(chosen, workers, datasets[0], datasets[1:], top or len(named))
            race.run()
    order, names = np.argsort(race.upper, kind="stable"), list(named)
    kept, rest = order[: race.top], order[race.top :]
    return Ranking(
        names=tuple(names[k] for k in kept),
        lower=race.lower[kept],
        upper=race.upper[kept],
        beyond={names[k]: float(race.lower[k]) for k in sorted(rest, key=race.lower.item)},
        measure=chosen.title,
        notes=notes_of(datasets, ["target", *names]),
    )


class _Race:
    """Bounds on each source's distance. An upper bound is infinite until that source is solved."""

    def __init__(
        self, measure: Measure, workers: Workers, target: Dataset, sources: list[Dataset], top: int
    ) -> None:
        self.measure, self.workers, self.top = measure, workers, min(top, len(sources))
        self.largest = target, max(sources, key=partial(measure.pairs, target))
        first = workers.share(target)
        self.pairs = [(first, workers.share(source)) for source in sources]
        self.lower, self.upper = np.zeros(len(sources)), np.full(len(sources), math.inf)

    @property
    def cut(self) -> float:
        return float(np.sort(self.upper)[self.top - 1])

    def running(self) -> list[int]:
        """Return the unsolved sources that could still make the cut, the likeliest first."""
        order, cut = np.argsort(self.lower, kind="stable").tolist(), self.cut
        return [k for k in order if self.upper[k] == math.inf and self.lower[k] <= cut]

    def run(self) -> None:
        screens = self.measure.screens(self.measure.pairs(*self.largest))
        if self.top < len(self.pairs):
            for screen in screens[:1]:
                self._screen(screen, self.running())
            wave = self.workers.width
            self._solve(self.running()[: -(-self.top // wave) * wave])
            for screen in screens[1:]:
                self._screen_while_it_pays(screen, 4 * wave)
            while likeliest := self.running()[: 4 * wave]:
                self._solve(likeliest)
        self._solve(self.running())

    def _screen_while_it_pays(self, screen: Screen, wave: int) -> None:
        """Start with the furthest sources. Once most of a wave survives, nearer ones will too."""
        waiting = self.running()
        while waiting:
            waiting, furthest = waiting[:-wave], waiting[-wave:]
            self._screen(screen, furthest)
            if np.mean(self.lower[furthest] > self.cut) < 0.5:
                return

    def _screen(self, screen: Screen, sources: list[int]) -> None:
        bounds = self._each(partial(_bound, screen, self.cut), sources, "screening")
        self.lower[sources] = np.maximum(self.lower[sources], bounds)

    def _solve(self, sources: list[int]) -> None:
        intervals = self._each(partial(interval_of, self.measure, self.cut), sources, "sources")
        self.lower[sources], self.upper[sources] = np.reshape(intervals, (-1, 2)).T

    def _each(self, function: Callable[[Pair], Any], sources: list[int], name: str) -> list[Any]:
        tasks = [self.pairs[k] for k in sources]
        return self.measure.spread(self.workers, function, tasks, self.largest, name)


def _bound(screen: Screen, cut: float, pair: Pair) -> float:
    return screen(pair[0].get(), pair[1].get(), cut)
