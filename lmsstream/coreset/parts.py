"""Parts: what is kept of each fold of each group, as real rows or as sketches.

`Parts` is the one protocol for both kinds. It holds any number of parts, stacked in a few arrays.
"""

import dataclasses
import functools
import itertools
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.errors import require
from lmsstream.frozen import Frozen, frozen
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.factor import Factor, require_faithful
from lmsstream.kernel.reduction import reduce_segments
from lmsstream.kernel.selection import Selection, edges_of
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
    def n_rows(self) -> int:
        return int(self.counts.sum())

    @functools.cached_property
    def factor(self) -> Factor:
        return Factor.merged(self.factors)

    def _counted(self, places: Sequence[int]) -> tuple[Keys, Ints, Floats]:
        keys = tuple(self.order[place] for place in places)
        return keys, self.counts.take(places), self.log_weights.take(places)

    def _counted_with(self, later: "Parts") -> tuple[Keys, Ints, Floats]:
        counts = np.concatenate([self.counts, later.counts])
        log_weights = np.concatenate([self.log_weights, later.log_weights])
        return self.order + later.order, counts, log_weights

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
        """Make a part, of at most `limit` rows, from each segment. The rows are added to `seen`."""

    @abstractmethod
    def select(self, places: Sequence[int]) -> Self: ...

    @abstractmethod
    def with_columns(self, columns: Ints) -> Self:
        """Take the given columns, in that order; -1 stands for a column of zeros."""

    @abstractmethod
    def followed_by(self, later: Self, positions: int) -> Self:
        """Stack both, with the later rows moved by so many positions. Keys may then repeat."""

    @abstractmethod
    def reduced(self, keys: Keys, degree: int, limit: int) -> Self:
        """Make one part, of at most `limit` rows, from all that have each of the `keys`."""

    def as_sketches(self) -> "Sketches":
        return Sketches(self.order, self.counts, self.log_weights, self.factors)

    def require_exact_rows(self, columns: Sequence[int]) -> None:
        """Refuse where a solver could not take `rows` for the table."""

    @property
    def format_version(self) -> int:
        return 1

    def pack(self) -> tuple[list[dict[str, Any]], Arrays]:
        """Give each part's entry in a file, and the arrays that go beside the public ones."""
        columns = self.counts.tolist(), self.log_weights.tolist(), np.diff(self.edges).tolist()
        entries = [
            {**key._asdict(), "n_rows": count, "log_weight_sum": log_weight, "size": size}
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
        counts, log_weights = _counts_of(rows, edges)
        own = rows.table[index], weights.copy(), index.copy()
        return cls(keys, counts, log_weights, *own, kept_edges)

    @functools.cached_property
    def factors(self) -> tuple[Factor, ...]:  # type: ignore[override]
        spans = itertools.starmap(slice, itertools.pairwise(self.edges.tolist()))
        return tuple(Factor.of(Selection(self.rows[own], None, self.weights[own])) for own in spans)

    def _rows_of(self, places: Sequence[int] | Ints) -> tuple[Ints, Ints]:
        """Give the places in `rows` of those parts' rows, and the edges between them."""
        starts = self.edges.take(places)
        sizes = self.edges[1:].take(places) - starts
        edges = edges_of(sizes)
        return np.arange(edges[-1]) + np.repeat(starts - edges[:-1], sizes), edges

    def select(self, places: Sequence[int]) -> Self:
        own, edges = self._rows_of(places)
        kept = self.rows[own], self.weights[own], self.index[own]
        return type(self)(*self._counted(places), *kept, edges)

    def with_columns(self, columns: Ints) -> Self:
        rows = np.zeros((len(self.rows), len(columns)))
        rows[:, columns >= 0] = self.rows[:, columns[columns >= 0]]
        return dataclasses.replace(self, rows=rows)

    def followed_by(self, later: Self, positions: int) -> Self:
        return type(self)(
            *self._counted_with(later),
            np.concatenate([self.rows, later.rows]),
            np.concatenate([self.weights, later.weights]),
            np.concatenate([self.index, later.index + positions]),
            np.concatenate([self.edges, later.edges[1:] + self.edges[-1]]),
        )

    def reduced(self, keys: Keys, degree: int, limit: int) -> Self:
        numbers = self._numbered(keys)
        own, _ = self._rows_of(np.argsort(numbers, kind="stable"))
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
    factors: tuple[Factor, ...]
    stored_sizes: Ints | None = None  # format 1 has d + 1 made-up rows even for fewer real ones

    method = "sketch"
    has_real_rows = False

    @classmethod
    def of(
        cls, keys: Keys, rows: Selection, edges: Ints, degree: int, limit: int, seen: Bounds | None
    ) -> Self:
        factors = tuple(map(Factor.of, rows.segments(edges)))
        if seen:
            seen.include(rows)
        return cls(keys, *_counts_of(rows, edges), factors)

    @functools.cached_property
    def _sizes(self) -> list[int]:
        """The made-up rows never outnumber the rows that they stand for."""
        if self.stored_sizes is not None:
            return list(self.stored_sizes.tolist())
        return [
            min(len(factor.origin) + 1, max(count, len(factor.centred) + 1))
            for factor, count in zip(self.factors, self.counts.tolist(), strict=True)
        ]

    @functools.cached_property
    def rows(self) -> Floats:  # type: ignore[override]
        made = list(map(Factor.stand_ins, self.factors, self._sizes))
        return frozen(np.concatenate(made) if made else np.empty((0, 0)))

    @functools.cached_property
    def weights(self) -> Floats:  # type: ignore[override]
        totals = np.array([factor.weight for factor in self.factors])
        return frozen(np.repeat(totals / self._sizes, self._sizes))

    @functools.cached_property
    def index(self) -> Ints:  # type: ignore[override]
        return frozen(np.full(sum(self._sizes), -1, np.int64))

    @functools.cached_property
    def edges(self) -> Ints:  # type: ignore[override]
        return frozen(edges_of(self._sizes))

    def select(self, places: Sequence[int]) -> Self:
        sizes = None if self.stored_sizes is None else self.stored_sizes.take(places)
        return type(self)(*self._counted(places), tuple(self.factors[k] for k in places), sizes)

    def with_columns(self, columns: Ints) -> Self:
        factors = tuple(factor.select(columns) for factor in self.factors)
        return type(self)(self.order, self.counts, self.log_weights, factors)

    def followed_by(self, later: Self, positions: int) -> Self:
        return type(self)(*self._counted_with(later), self.factors + later.factors)

    def reduced(self, keys: Keys, degree: int, limit: int) -> Self:
        families: dict[PartKey, list[Factor]] = {key: [] for key in keys}
        for key, factor in zip(self.order, self.factors, strict=True):
            families[key].append(factor)
        factors = tuple(map(Factor.merged, families.values()))
        return type(self)(keys, *self._totals(self._numbered(keys)), factors)

    def require_exact_rows(self, columns: Sequence[int]) -> None:
        """Made-up rows are rounded at the size of the means, which a small spread cannot bear."""
        for factor, rows in zip(self.factors, np.split(self.rows, self.edges[1:-1]), strict=True):
            require_faithful(rows[:, columns], factor.select(columns))

    @property
    def format_version(self) -> int:
        return 2 if min(self._sizes) <= len(self.factors[0].origin) else 1

    def pack(self) -> tuple[list[dict[str, Any]], Arrays]:
        entries, _ = super().pack()
        for entry, factor in zip(entries, self.factors, strict=True):
            entry |= {"weight_sum": factor.weight, "factor_size": len(factor.centred)}
        return entries, {
            "factor": np.concatenate([own.centred for own in self.factors] or [self.rows]),
            "mean_origin": np.array([factor.origin for factor in self.factors]),
            "mean_remainder": np.array([factor.remainder for factor in self.factors]),
        }

    @classmethod
    def unpack(cls, entries: Sequence[Mapping[str, Any]], arrays: Arrays) -> Self:
        weights = _column(entries, "weight_sum", np.float64).tolist()
        centred = np.split(arrays["factor"], _column(entries, "factor_size", np.int64).cumsum())
        factors = map(Factor, weights, arrays["mean_origin"], arrays["mean_remainder"], centred)
        sizes = _column(entries, "size", np.int64)
        return cls(*_unpacked_counts(entries), tuple(factors), sizes)


METHODS: dict[str, type[Parts]] = {kind.method: kind for kind in (RealRows, Sketches)}


def no_parts(method: str, width: int) -> Parts:
    counts, weights = np.empty(0, np.int64), np.empty(0)
    parts = RealRows((), counts, weights, np.empty((0, width)), weights, counts, edges_of([]))
    return parts if method == parts.method else parts.as_sketches()


def _counts_of(rows: Selection, edges: Ints) -> tuple[Ints, Floats]:
    if rows.weights is None:
        return np.diff(edges), np.zeros(len(edges) - 1)
    return np.diff(edges), np.add.reduceat(np.log(rows.weights), edges[:-1])


def _added_up(numbers: Ints, values: Any) -> Any:
    totals = np.zeros(numbers.max(initial=-1) + 1, values.dtype)
    np.add.at(totals, numbers, values)
    return totals


def _column(entries: Sequence[Mapping[str, Any]], key: str, dtype: Any) -> Any:
    return np.array([dtype(entry[key]) for entry in entries], dtype).reshape(len(entries))


def _unpacked_counts(entries: Sequence[Mapping[str, Any]]) -> tuple[Keys, Ints, Floats]:
    keys = tuple(PartKey(*(str(entry[axis]) for axis in PartKey._fields)) for entry in entries)
    counts = _column(entries, "n_rows", np.int64)
    return keys, counts, _column(entries, "log_weight_sum", np.float64)
