"""Whether a column of text writes the day or the month first."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lmsstream.errors import DataError
from lmsstream.table.chunks import Column, as_arrow, is_text
from lmsstream.table.columns import Kind
from lmsstream.table.date_text import CLOCK, HALVES, Orders, orders_of
from lmsstream.table.spec import Spec
from lmsstream.table.spelling import Spelling


class Evidence(NamedTuple):
    """What one source shows of a column."""

    kind: Kind
    spelling: Spelling | None
    cells: Iterable[Column]  # as many as can be read ahead of the pass, and only when they must be


def with_date_orders(
    spec: Spec, evidence: Callable[[str], Sequence[Evidence]], given: str | None
) -> Spec:
    """Settle the order of each column that is read as dates, by an expression or for its levels."""
    earlier = spec.expressions.date_orders
    read = (name for name in spec.identifiers if name not in spec.computed)
    dated = (
        n for n in read if any(own.spelling and own.spelling.date_orders for own in evidence(n))
    )
    names = dict.fromkeys((*spec.read_as_dates, *dated))
    found = {name: _order_of(name, evidence(name), given, earlier.get(name)) for name in names}
    orders = {name: order for name, order in found.items() if order}
    expressions = dataclasses.replace(spec.expressions, date_orders=orders)
    return dataclasses.replace(spec, expressions=expressions)


def _order_of(
    name: str, sources: Sequence[Evidence], given: str | None, earlier: str | None
) -> str | None:
    """The option comes first, then the values, and then the order of the rows that went before.

    With None, a date that can be read in two ways is refused when it is met.
    """
    possible = _common(own.spelling.date_orders for own in sources if own.spelling)
    if given:
        return CLOCK if possible == frozenset([CLOCK]) else given
    for source in sources:
        is_open = source.spelling.date_orders if source.spelling else source.kind == Kind.TEXT
        if is_open and (possible is None or len(possible) > 1):
            for found in _shown_by(source.cells):
                possible = _common([possible, found])
                if possible is None or len(possible) <= 1:
                    break
    if possible is not None and not possible:
        raise DataError(
            f"Column {name!r} has dates with the day first and dates with the month first. Write "
            "them in one order."
        )
    if possible is not None and len(possible) == 1:
        return min(possible)
    return earlier if possible is None or earlier in possible else None


def _common(found: Iterable[Orders | None]) -> Orders | None:
    known = [own for own in found if own is not None]
    return frozenset.intersection(*known) if known else None


def _shown_by(columns: Iterable[Column]) -> Iterator[Orders | None]:
    from pyarrow import compute

    for column in columns:
        if isinstance(column, np.ndarray) and column.dtype.kind not in "OSUT":
            return
        values = as_arrow(column).unique()
        values = values.dictionary_decode() if hasattr(values, "dictionary_decode") else values
        if is_text(values.type):
            days = compute.extract_regex(values, HALVES).flatten()[0]
            yield orders_of(days.unique().drop_null().to_pylist())
