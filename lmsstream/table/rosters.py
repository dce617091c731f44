"""A factor's levels, as keys and as names. A factor is an identifier, or several together."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.arrays import Ints
from lmsstream.errors import DataError, require
from lmsstream.frozen import Frozen
from lmsstream.kernel.keys import KeyIndex, combined, is_digest, numbered
from lmsstream.table.chunks import arrow_of, arrow_of_texts
from lmsstream.table.identifiers import Identifiers, keyed, numbers_as_texts

_BETWEEN = "|"  # the levels in the name of a combination
_ESCAPES = (("%", "%25"), (_BETWEEN, "%7C"))  # so that no level holds it
_SHARED = "have the same digest, by a rare chance. Rename one, or number the levels."


@dataclass(frozen=True, eq=False)
class Roster(Frozen):
    keys: Ints  # ascending
    texts: Any  # an Arrow array. It names the digests, which are the last of the keys

    @classmethod
    def empty(cls) -> "Roster":
        return cls(np.empty(0, np.int64), arrow_of_texts([]).cast("large_string"))

    @classmethod
    def of_digests(cls, levels: Ints, keys: Ints, columns: Sequence[Identifiers]) -> "Roster":
        """Name those `levels` that are no numbers. `keys` are of the same rows as the `columns`."""
        levels = levels[is_digest(levels)]
        if len(columns) == 1 or not len(levels):
            return cls(levels, _spelt(levels, columns[0]))
        from pyarrow import compute

        rows, owners = _one_place_of_each(levels, keys)
        pieces = []
        for column in columns:
            if (column.keys.take(owners) != column.keys).any():
                raise DataError(f"Two combinations of levels {_SHARED}")
            distinct, places = numbered(column.keys[rows])
            own = cls(distinct, _spelt(distinct[is_digest(distinct)], column)).names
            for letter, escape in _ESCAPES:
                own = compute.replace_substring(own, letter, escape)
            pieces.append(own.take(arrow_of(places)))
        between = arrow_of_texts([_BETWEEN]).cast("large_string")[0]
        return cls(levels, compute.binary_join_element_wise(*pieces, between))

    @classmethod
    def of_names(cls, names: Any, columns: int) -> tuple["Roster", Ints]:
        """Read a file's names, an Arrow array. Give also each level's place among them."""
        from pyarrow import compute

        pieces = [names]
        if columns > 1:
            split = compute.split_pattern(names, _BETWEEN)
            is_whole = (np.from_dlpack(compute.list_value_length(split)) == columns).all()
            require(is_whole, "a level is no combination of its factor's columns")
            flat = split.flatten()
            for letter, escape in _ESCAPES[::-1]:
                flat = compute.replace_substring(flat, escape, letter)
            pieces = [flat.take(arrow_of(np.arange(j, len(flat), columns))) for j in range(columns)]
        keys = combined([keyed(own)[0] for own in pieces])
        order = np.argsort(keys)
        keys = keys[order]
        require(len(keys) and (keys[1:] != keys[:-1]).all(), "its levels are not distinct")
        return cls(keys, names.cast("large_string").take(arrow_of(order[is_digest(keys)]))), order

    def __len__(self) -> int:
        return len(self.keys)

    def __add__(self, other: "Roster") -> "Roster":
        """Both hold digests alone."""
        import pyarrow as pa

        if not (self and other):
            return self or other
        places = np.searchsorted(self.keys, other.keys)
        is_known = self.keys.take(places, mode="clip") == other.keys
        new, known = np.flatnonzero(~is_known), np.flatnonzero(is_known)
        _require_same(self.texts.take(arrow_of(places[known])), other.texts.take(arrow_of(known)))
        if not len(new):
            return self
        order = np.insert(np.arange(len(self)), places[new], len(self) + new)
        texts = pa.concat_arrays([self.texts, other.texts]).take(arrow_of(order))
        return Roster(np.insert(self.keys, places[new], other.keys[new]), texts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Roster, (self.keys, self.texts)  # without its index

    @property
    def nbytes(self) -> int:
        return int(self.keys.nbytes + self.texts.nbytes)

    @functools.cached_property
    def index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    @property
    def names(self) -> Any:
        """This is an Arrow array, in the order of the keys."""
        import pyarrow as pa

        numbers = numbers_as_texts(self.keys[: len(self) - len(self.texts)])
        return pa.concat_arrays([numbers, self.texts])

    def listed(self) -> tuple[list[str], Ints]:
        """Give the names for people, numbers by value and then words, and each one's place."""
        from pyarrow import compute

        count = len(self) - len(self.texts)
        words = np.from_dlpack(compute.sort_indices(self.texts)).astype(np.int64)
        order = np.r_[np.arange(count), count + words]
        return self.names.take(arrow_of(order)).to_pylist(), order


def name_at(row: int, columns: Sequence[Identifiers]) -> str:
    """Name the level of one row."""
    own = [column.of_rows(slice(row, row + 1)) for column in columns]
    key = combined([column.keys for column in own])
    return str(Roster(key, Roster.of_digests(key, key, own).texts).names[0].as_py())


def _one_place_of_each(distinct: Ints, keys: Ints) -> tuple[Ints, Ints]:
    """Give also the place that stands for each of the `keys`: its own, if it is not wanted."""
    places = np.empty(len(distinct) + 1, np.int64)  # the last takes the keys that are not wanted
    found, own = KeyIndex(distinct).places(keys), np.arange(len(keys))
    places[found] = own
    return places[:-1], np.where(found < 0, own, places.take(found))


def _require_same(first: Any, second: Any) -> None:
    """Each two of these texts have one key, and would be taken for one level."""
    if not first.equals(second):
        pairs = zip(first.to_pylist(), second.to_pylist(), strict=True)
        one, other = next(pair for pair in pairs if pair[0] != pair[1])
        raise DataError(f"The levels {one!r} and {other!r} {_SHARED}")


def _spelt(digests: Ints, column: Identifiers) -> Any:
    import pyarrow as pa

    if not len(digests):
        return Roster.empty().texts
    keys = np.concatenate([own.keys for own in column.glossaries])
    texts = pa.concat_arrays([own.texts.cast("large_string") for own in column.glossaries])
    places, owners = _one_place_of_each(digests, keys)
    _require_same(texts.take(arrow_of(owners)), texts)
    return texts.take(arrow_of(places))
