"""Parts: what is kept of each fold of each group, as real rows or as sketches.

`Parts` is the one protocol for both kinds. It holds any number of parts, stacked in a few arrays.
"""

import dataclasses
import functools
import itertools
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from lmsstream.arrays import Floats, Ints, column_places, with_columns
from lmsstream.errors import DataError, require
from lmsstream.frozen import Frozen, frozen
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.factor import Factor, require_faithful
from lmsstream.kernel.factors import Factors
from lmsstream.kernel.reduction import reduce_segments
from lmsstream.kernel.selection import Selection, edges_of, places_within
from lmsstream.table.columns import texts
from lmsstream.table.splitting import PartKey, places_by_group

Keys = tuple[PartKey, ...]
Arrays = dict[str, Any]


class Parts(Frozen, Mapping[PartKey, "Parts"]):
    """`parts[key]` is one part, with the same attributes as all of them have together.

    In the shapes, k counts the rows that are kept of all the parts.
    """

    method: ClassVar[str]
    has_real_rows: ClassVar[bool]
    order: Keys
    counts: Ints  # (parts,): the input rows that each stands for
    log_weights: Floats  # (parts,): the sum of the logarithms of their weights, for the likelihood
    rows: Floats  # (k, d), part after part
    weights: Floats  # (k,)
    index: Ints  # (k,)
    edges: Ints  # (parts + 1,): where each part's rows begin
    factors: tuple[Factor, ...]  # one for each part
    __eq__ = object.__eq__  # a mapping's would compare each part's own parts, without end

    def __len__(self) -> int:
        return len(self.order)

    def __iter__(self) -> Iterator[PartKey]:
        return iter(self.order)

    def __getitem__(self, key: PartKey) -> Self:
        return self.select([self._places[key]])

    @functools.cached_property
    def _places(self) -> dict[PartKey, int]:
        return {key: place for place, key in enumerate(self.order)}

    @functools.cached_property
    def by_group(self) -> Mapping[str, Sequence[int]]:
        return frozen(places_by_group(self.order))

    @property
    def group_sizes(self) -> dict[str, int]:
        return {group: int(self.counts.take(own).sum()) for group, own in self.by_group.items()}

    @property
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @functools.cached_property
    def factor(self) -> Factor:
        return Factor.merged(self.factors)

    def _counted(self, places: Sequence[int]) -> tuple[Keys, Ints, Floats]:
        keys = tuple(self.order[place] for place in places)
        return keys, self.counts.take(places), self.log_weights.take(places)

    def _numbered(self, keys: Keys) -> Ints:
        numbers = {key: number for number, key in enumerate(keys)}
        return np.array([numbers[key] for key in self.order], np.int64)

    def _totals(self, numbers: Ints) -> tuple[Ints, Floats]:
        return _added_up(numbers, self.counts), _added_up(numbers, self.log_weights)

    @classmethod
    @abstractmethod
    def of(
        cls, keys: Keys, rows: Selection, edges: Ints, degree: int, limit: int, seen: Bounds | None
    ) -> Self:
        """Make a part, of at most `limit` rows, from each segment. The rows are added to `seen`.

        Each counts as one unweighted row of the input, until `standing_for` says otherwise.
        """

    @abstractmethod
    def select(self, places: Sequence[int]) -> Self: ...

    @abstractmethod
    def with_columns(self, columns: Ints) -> Self:
        """Take the given columns, in that order; -1 stands for a column of zeros."""

    @classmethod
    @abstractmethod
    def stacked(cls, each: Sequence[Self], starts: Sequence[int]) -> Self:
        """Stack them, with each one's rows moved by so many positions. Keys may then repeat."""

    def followed_by(self, later: Self, positions: int) -> Self:
        return self.stacked([self, later], [0, positions])

    @abstractmethod
    def reduced(self, keys: Keys, degree: int, limit: int) -> Self:
        """Make one part, of at most `limit` rows, from all that have each of the `keys`."""

    @abstractmethod
    def as_sketches(self) -> "Sketches": ...

    def found_at(self, positions: Ints) -> Self:
        """These parts were made from some of the rows, which lay at the `positions`."""
        return self

    @abstractmethod
    def scaled(self, share: float) -> Self:
        """Multiply every weight by so much."""

    def standing_for(self, weights: Floats | None, edges: Ints, are_counts: bool) -> Self:
        """Count the input rows in each segment, whose weights may be counts of them."""
        counts, log_weights = counts_in(weights, edges, are_counts)
        return self.changed(counts=counts, log_weights=log_weights)

    def changed(self, **fields: Any) -> Self:
        return dataclasses.replace(self, **fields)  # type: ignore[type-var]

    def with_names(self, names: Sequence[str], wanted: Sequence[str], is_sketch: bool) -> "Parts":
        """Match its columns' `names`. A level that these rows never had is a column of zeros."""
        parts: Parts = self
        if names != wanted:
            parts = self.with_columns(column_places(wanted, names))
        return parts.as_sketches() if is_sketch else parts

    def in_order(self, degree: int, limit: int) -> Self:
        """Make one part for each key, of at most `limit` rows, and sort them."""
        return self.reduced(tuple(sorted(set(self), key=lambda key: key.rank)), degree, limit)

    def of_groups(self, groups: Iterable[str]) -> Self:
        return self.select(sorted(k for group in groups for k in self.by_group.get(group, ())))

    def require_exact_rows(self, columns: Sequence[int]) -> None:
        """Refuse where a solver could not take `rows` for the table."""

    @property
    def format_version(self) -> int:
        return 1

    def pack(self) -> tuple[list[dict[str, Any]], Arrays]:
        """Give each part's entry in a file, and the arrays that go beside the public ones."""
        columns = self.counts.tolist(), self.log_weights.tolist(), np.diff(self.edges).tolist()
        entries = [
            {**_labels(key), "n_rows": count, "log_weight_sum": log_weight, "size": size}
            for key, count, log_weight, size in zip(self.order, *columns, strict=True)
        ]
        return entries, {}

    @classmethod
    @abstractmethod
    def unpack(cls, entries: Sequence[Mapping[str, Any]], arrays: Arrays) -> Self:
        """Undo `pack`, or raise `ValueError` where the entries and the arrays disagree."""


@dataclass(frozen=True, eq=False, repr=False)
class RealRows(Parts):
    order: Keys
    counts: Ints
    log_weights: Floats
    rows: Floats
    weights: Floats
    index: Ints
    edges: Ints

    method = "rows"
    has_real_rows = True

    @classmethod
    def of(
        cls, keys: Keys, rows: Selection, edges: Ints, degree: int, limit: int, seen: Bounds | None
    ) -> Self:
        kept, kept_edges = reduce_segments(rows, edges, degree, limit, seen)
        index, weights = kept.explicit()
        counts, log_weights = counts_in(None, edges)
        own = rows.table.take(index, axis=0), weights.copy(), index.copy()
        return cls(keys, counts, log_weights, *own, kept_edges)

    @functools.cached_property
    def factors(self) -> tuple[Factor, ...]:  # type: ignore[override]
        spans = itertools.starmap(slice, itertools.pairwise(self.edges.tolist()))
        return tuple(Factor.of(Selection(self.rows[own], None, self.weights[own])) for own in spans)

    def found_at(self, positions: Ints) -> Self:
        return self.changed(index=positions[self.index])

    def scaled(self, share: float) -> Self:
        return self.changed(weights=self.weights * share)

    def as_sketches(self) -> "Sketches":
        stack = Factors.of(Selection(self.rows, None, self.weights), self.edges)
        return Sketches(self.order, self.counts, self.log_weights, stack)

    def select(self, places: Sequence[int]) -> Self:
        own, edges = places_within(self.edges, places)
        kept = self.rows[own], self.weights[own], self.index[own]
        return type(self)(*self._counted(places), *kept, edges)

    def with_columns(self, columns: Ints) -> Self:
        return dataclasses.replace(self, rows=with_columns(self.rows, columns))

    @classmethod
    def stacked(cls, each: Sequence[Self], starts: Sequence[int]) -> Self:
        return cls(
            *_counted_together(each),
            np.concatenate([own.rows for own in each]),
            np.concatenate([own.weights for own in each]),
            np.concatenate([own.index + start for own, start in zip(each, starts, strict=True)]),
            edges_of(np.concatenate([own.edges[1:] - own.edges[:-1] for own in each])),
        )

    def reduced(self, keys: Keys, degree: int, limit: int) -> Self:
        numbers = self._numbered(keys)
        own, _ = places_within(self.edges, np.argsort(numbers, kind="stable"))
        rows = Selection(self.rows, own, self.weights[own])
        edges = edges_of(_added_up(numbers, np.diff(self.edges)))
        kept, edges = reduce_segments(rows, edges, degree, limit)
        own, weights = kept.explicit()
        totals = self._totals(numbers)
        return type(self)(keys, *totals, self.rows[own], weights, self.index[own], edges)

    @classmethod
    def unpack(cls, entries: Sequence[Mapping[str, Any]], arrays: Arrays) -> Self:
        rows = np.ascontiguousarray(arrays["rows"])
        weights = arrays["weights"]
        index = arrays["index"]
        sizes = _column(entries, "size", np.int64)
        require((sizes > 0).all() and sizes.sum() == len(rows), "rows does not match its parts")
        require((index >= 0).all(), "its index is out of range")
        return cls(*_unpacked_counts(entries), rows, weights, index, edges_of(sizes))


@dataclass(frozen=True, eq=False, repr=False)
class Sketches(Parts):
    """Each part is a QR factor and a mean. Its rows are made up from those, with equal weights."""

    order: Keys
    counts: Ints
    log_weights: Floats
    stack: Factors
    stored_sizes: Ints | None = None  # format 1 has d + 1 made-up rows even for fewer real ones

    method = "sketch"
    has_real_rows = False

    @classmethod
    def of(
        cls, keys: Keys, rows: Selection, edges: Ints, degree: int, limit: int, seen: Bounds | None
    ) -> Self:
        return cls(keys, *counts_in(None, edges), Factors.of(rows, edges, seen))

    @property
    def factors(self) -> tuple[Factor, ...]:  # type: ignore[override]
        return self.stack.members

    @functools.cached_property
    def _sizes(self) -> Ints:
        """The made-up rows never outnumber the rows that they stand for."""
        if self.stored_sizes is not None:
            return self.stored_sizes
        least = np.maximum(self.counts, np.diff(self.stack.edges) + 1)
        return np.minimum(least, self.stack.width + 1)

    @functools.cached_property
    def rows(self) -> Floats:  # type: ignore[override]
        return frozen(self.stack.stand_ins(self._sizes))

    @functools.cached_property
    def weights(self) -> Floats:  # type: ignore[override]
        return frozen(np.repeat(self.stack.weights / self._sizes, self._sizes))

    @functools.cached_property
    def index(self) -> Ints:  # type: ignore[override]
        return frozen(np.full(self._sizes.sum(), -1, np.int64))

    @functools.cached_property
    def edges(self) -> Ints:  # type: ignore[override]
        return frozen(edges_of(self._sizes))

    def select(self, places: Sequence[int]) -> Self:
        sizes = None if self.stored_sizes is None else self.stored_sizes.take(places)
        return type(self)(*self._counted(places), self.stack.select(places), sizes)

    def with_columns(self, columns: Ints) -> Self:
        stack = self.stack.with_columns(columns)
        return type(self)(self.order, self.counts, self.log_weights, stack)

    @classmethod
    def stacked(cls, each: Sequence[Self], starts: Sequence[int]) -> Self:
        return cls(*_counted_together(each), Factors.chained([own.stack for own in each]))

    def reduced(self, keys: Keys, degree: int, limit: int) -> Self:
        numbers = self._numbered(keys)
        return type(self)(keys, *self._totals(numbers), self.stack.merged(numbers))

    def scaled(self, share: float) -> Self:
        return self.changed(stack=self.stack.scaled(share))

    def as_sketches(self) -> "Sketches":
        return self

    def require_exact_rows(self, columns: Sequence[int]) -> None:
        """Made-up rows are rounded at the size of the means, which a small spread cannot bear."""
        for factor, rows in zip(self.factors, np.split(self.rows, self.edges[1:-1]), strict=True):
            require_faithful(rows[:, columns], factor.select(columns))

    @property
    def format_version(self) -> int:
        return 2 if (self._sizes <= self.stack.width).any() else 1

    def pack(self) -> tuple[list[dict[str, Any]], Arrays]:
        entries, _ = super().pack()
        stack = self.stack
        heights = np.diff(stack.edges).tolist()
        for entry, weight, height in zip(entries, stack.weights.tolist(), heights, strict=True):
            entry |= {"weight_sum": weight, "factor_size": height}
        means = {"mean_origin": stack.origins, "mean_remainder": stack.remainders}
        return entries, {"factor": stack.centred, **means}

    @classmethod
    def unpack(cls, entries: Sequence[Mapping[str, Any]], arrays: Arrays) -> Self:
        width = arrays["rows"].shape[1]
        origins, remainders = (
            arrays[name].reshape(len(entries), width) for name in ("mean_origin", "mean_remainder")
        )
        heights, sizes = (_column(entries, key, np.int64) for key in ("factor_size", "size"))
        centred = arrays["factor"]
        is_sized = ((heights >= 0) & (sizes > 0)).all() and sizes.sum() == len(arrays["rows"])
        require(is_sized and centred.shape == (heights.sum(), width), "its factors are cut off")
        weights = _column(entries, "weight_sum", np.float64)
        stack = Factors(weights, origins, remainders, centred, edges_of(heights))
        return cls(*_unpacked_counts(entries), stack, sizes)


METHODS: dict[str, type[Parts]] = {kind.method: kind for kind in (RealRows, Sketches)}


def no_parts(method: str, width: int) -> Parts:
    counts, weights = np.empty(0, np.int64), np.empty(0)
    parts = RealRows((), counts, weights, np.empty((0, width)), weights, counts, edges_of([]))
    return parts if method == parts.method else parts.as_sketches()


def counts_in(weights: Floats | None, edges: Ints, are_counts: bool = False) -> tuple[Ints, Floats]:
    """Give each segment's count of input rows, and the sum of the logarithms of their weights."""
    if weights is None:
        return np.diff(edges), np.zeros(len(edges) - 1)
    if are_counts:
        return np.add.reduceat(weights.astype(np.int64), edges[:-1]), np.zeros(len(edges) - 1)
    return np.diff(edges), np.add.reduceat(np.log(weights), edges[:-1])


def _counted_together(each: Sequence[Parts]) -> tuple[Keys, Ints, Floats]:
    counts = np.concatenate([own.counts for own in each])
    if counts.sum(dtype=float) > 2**62:
        raise DataError("The counts in `freq_weights` add up to more than 2⁶².")
    keys = tuple(itertools.chain(*each))
    return keys, counts, np.concatenate([own.log_weights for own in each])


def _added_up(numbers: Ints, values: Any) -> Any:
    totals = np.zeros(numbers.max(initial=-1) + 1, values.dtype)
    np.add.at(totals, numbers, values)
    return totals


def _column(entries: Sequence[Mapping[str, Any]], key: str, dtype: Any) -> Any:
    return np.array([dtype(entry[key]) for entry in entries], dtype).reshape(len(entries))


def _labels(key: PartKey) -> dict[str, Any]:
    return {"group": key.group, "fold": key.fold} | ({"gaps": key.gaps} if key.gaps else {})


def _unpacked_counts(entries: Sequence[Mapping[str, Any]]) -> tuple[Keys, Ints, Floats]:
    keys = tuple(
        PartKey(str(entry["group"]), str(entry["fold"]), texts(entry.get("gaps", [])))
        for entry in entries
    )
    counts = _column(entries, "n_rows", np.int64)
    return keys, counts, _column(entries, "log_weight_sum", np.float64)
