"""What each column of a source is for. This is settled before any row is read."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from otshift.data.names import describe_columns, find
from otshift.data.reading import Reading
from otshift.data.sources.source import Source
from otshift.data.values import IMAGES, NUMBERS, TEXT
from otshift.errors import option


@dataclass
class Roles:
    label: Hashable
    weights: Hashable
    features: list[Hashable]  # In the order that they will have, without the one-hot ones.
    one_hot: list[Hashable]
    used: set[Hashable]  # Each option with each of its columns that was found.
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, source: Source, reading: Reading, needs_label: bool) -> "Roles":
        """Options that name columns pass over a bare array."""
        if source.bare:
            return cls(None, None, source.names, [], set())

        own = source.features is not None  # Then options may be meant for the other dataset.

        def column(name: str, wanted: Hashable, needed: bool = True) -> Hashable:
            found = None if wanted is None else find(wanted, source.names)
            if found is not None:
                used.add((name, wanted))
            elif wanted is not None and needed and not own:
                raise ValueError(no_column(name, wanted, source))
            return found

        def columns(name: str, needed: bool = True) -> list[Hashable]:
            found = (column(name, wanted, needed) for wanted in getattr(reading, name))
            return [name for name in dict.fromkeys(found) if name is not None]

        used: set[Hashable] = set()
        label = column("label", reading.label, needs_label)
        if label is None and (reading.label is None or own):
            label = source.label
        weights = column("weights", reading.weights, needs_label)
        chosen, one_hot, drop = columns("features"), columns("one_hot"), columns("drop", False)
        if label is not None and label in (*one_hot, *drop, *chosen):
            if reading.label is not None:
                raise ValueError(f"the column {label!r} is the label, so cannot have another role.")
            label = None
        roles = cls(label, weights, [], one_hot, used)
        taken = {label, weights, *one_hot, *drop}
        rest = [name for name in source.names if name not in taken]
        if chosen:
            roles.features = [name for name in chosen if name not in taken]
        elif source.features is not None:
            roles.features = [name for name in source.features if name not in taken]
            taken.update(source.features)
            roles._leave_out([name for name in rest if name not in taken], "")
        else:
            indexes = [name for name in rest if source.is_index(name)]
            roles.features = [name for name in rest if name not in indexes]
            roles._leave_out(indexes, ", a saved index")
        return roles

    def keep_only_labels(self, source: Source, given: bool) -> None:
        """Without a column of labels, one lone column is that, and several are probabilities."""
        if given or self.label is not None or len(self.features) == 1:
            self.label = self.features[0] if self.label is None and not given else self.label
            self.features, self.one_hot, self.notes = [], [], []
        elif any(source.kind(name) != NUMBERS for name in self.features):
            raise ValueError(
                f"it has {describe_columns(source.names)}. Name the labels with {option('label')}."
            )

    def opaque(self, source: Source, reading: Reading) -> list[Hashable]:
        """Return the features that only `embed` can turn into numbers. Without it, refuse them."""
        kinds = {name: source.kind(name) for name in self.features}
        opaque = [name for name, kind in kinds.items() if kind != NUMBERS]
        if reading.embed is not None:
            if opaque and len(self.features) > 1 and not reading.features:
                raise ValueError(
                    f"it has {describe_columns(self.features)}. Say which are features, such as "
                    f"{option('features', opaque[:1])}."
                )
            return opaque
        opaque = [name for name in opaque if kinds[name] != IMAGES]
        if opaque and source.bare:
            raise ValueError(
                f"the features must be real numbers, not {kinds[opaque[0]]}. Turn them into "
                f"vectors with {option('embed')}."
            )
        if opaque:
            first, many = opaque[0], len(opaque) > 1
            culprit = repr(first) if many else "it"
            embed = f", or embed text with {option('embed')}" if kinds[first] == TEXT else ""
            label = f" Name the labels with {option('label')}." if self.label is None else ""
            raise ValueError(
                f"{describe_columns(opaque)} must hold numbers, but {culprit} "
                f"holds {kinds[first]}. Leave {'them' if many else 'it'} out with "
                f"{option('drop', opaque)}, or code categories with {option('one_hot')}{embed}."
                + label
            )
        return []

    def _leave_out(self, names: list[Hashable], reason: str) -> None:
        self.notes += [f"left out {describe_columns(names)}{reason}"] if names else []


def no_column(name: str, wanted: Hashable, source: Source) -> str:
    problem = (
        f"{option(name, wanted)} names no column. It has {describe_columns(source.names, 12)}."
    )
    return problem + source.header_advice
