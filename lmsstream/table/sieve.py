"""Which runs of rows the filter may keep a row of, judged without reading them.

Each run is known by the columns that are constant in it, and by the ends of some others. The filter
is rewritten as a condition on those, which holds wherever a row could pass. That is computed as any
filter is, on a table with a row for each run, so the two agree on types, gaps and dates.
"""

import contextlib
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Mask
from lmsstream.errors import LmsstreamError
from lmsstream.table.chunks import Column, ColumnChunk
from lmsstream.table.columns import Kind
from lmsstream.table.converting import Converter
from lmsstream.table.expressions.checking import EQUALITIES, ORDERINGS
from lmsstream.table.expressions.plan import Expressions
from lmsstream.table.expressions.syntax import Node, parse
from lmsstream.table.options import Options
from lmsstream.table.spec import Spec

_UNKNOWN = "True"
_OPPOSITES = {"<": ">=", "<=": ">", "==": "!=", "in": "not in"}
_OPPOSITES |= {after: before for before, after in _OPPOSITES.items()}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_RISING = ("year", "date", "days")  # functions that keep the order of dates


class Constant(NamedTuple):
    kind: Kind
    values: Column  # one for each run


class Ends(NamedTuple):
    """A null is not known. For text, which is not ordered, both are the run's only value."""

    kind: Kind
    low: Column
    high: Column


def may_pass(
    options: Options, count: int, constants: Mapping[str, Constant], ends: Mapping[str, Ends]
) -> Mask:
    """Say for each of `count` runs whether the filter may keep a row of it."""
    stated, spec = options.wanted.filter, options.spec
    if stated.where and count and (constants or ends):
        known = dict(constants)
        for number, (kind, low, high) in enumerate(ends.values()):
            known[f"<low {number}>"] = Constant(kind, low)
            known[f"<high {number}>"] = Constant(kind, high)
        orders = dict.fromkeys(constants, options.date_order) if options.date_order else {}
        with contextlib.suppress(LmsstreamError):  # the pass will report what is wrong, if anything
            rewriter = _Rewriter(stated, constants, ends)
            where = rewriter.may_be(True, parse(stated.where).root)
            kinds = {name: own.kind for name, own in known.items()}
            expressions = Expressions(stated.derive, where, {}, kinds, orders).only_for(())
            sifting = Spec(
                na_values=spec.na_values, keep_values=spec.keep_values, expressions=expressions
            )
            chunk = ColumnChunk({name: own.values for name, own in known.items()}, count)
            if (kept := Converter(chunk, sifting).cells.kept) is not None:
                return kept
    return np.ones(count, bool)


class _Rewriter:
    def __init__(
        self, stated: Expressions, constants: Mapping[str, Constant], ends: Mapping[str, Ends]
    ) -> None:
        self._stated = stated
        self._text_of = parse(stated.where or "").text_of
        self._constants = constants
        self._ends = ends

    def may_be(self, truth: bool, node: Node) -> str:
        """Write a condition that holds where the node may have this truth. A gap has neither."""
        operation = node.operation
        if operation == "not":
            return self.may_be(not truth, node.arguments[0])
        if operation in ("and", "or"):
            word = " and " if (operation == "and") == truth else " or "
            return word.join(f"({self.may_be(truth, own)})" for own in node.arguments)
        is_comparison = operation in (*ORDERINGS, *EQUALITIES)
        if is_comparison and not truth:
            operation = _OPPOSITES[operation]
        named = (own.value for own in node.walk() if own.operation == "column")
        read = set(self._stated.reached_from(named)).difference(self._stated.derive)
        if not read <= self._constants.keys():
            return self._by_ends(operation, *node.arguments) if is_comparison else _UNKNOWN
        if is_comparison:  # a link of a chain has no text of its own
            first, *others = (f"({self._text_of(own)})" for own in node.arguments)
            return _compared(first, operation, others)
        return f"{'' if truth else 'not '}({self._text_of(node)})"

    def _by_ends(self, operation: str, subject: Node, *others: Node) -> str:
        if subject.operation in ("number", "text") and operation in _MIRRORED:
            operation, subject, others = _MIRRORED[operation], others[0], (subject,)
        if subject.operation == "column" and subject.value in self._stated.derive:
            subject = parse(self._stated.derive[subject.value]).root
        function = subject.operation if subject.operation in _RISING else ""
        column = subject.arguments[0] if function else subject
        if column.operation != "column" or column.value not in self._ends:
            return _UNKNOWN
        kind = self._ends[column.value].kind
        if function and kind != Kind.DATE:
            return _UNKNOWN
        kind = Kind.NUMBER if function in ("year", "days") else kind
        if not all(_is_in_order(own, kind, operation) for own in others):
            return _UNKNOWN
        number = list(self._ends).index(column.value)
        low, high = (f"{function}(`<{end} {number}>`)" for end in ("low", "high"))
        values = [repr(own.value) for own in others]
        if kind == Kind.TEXT:
            test = _compared(low, operation, values)
        elif operation in ORDERINGS:
            test = _compared(low if "<" in operation else high, operation, values)
        elif operation in ("==", "in"):
            test = " or ".join(f"{low} <= {value} <= {high}" for value in values)
        else:
            test = " and ".join(f"({low} < {value} or {high} > {value})" for value in values)
        return f"isna({low}) or isna({high}) or ({test})"


def _compared(first: str, operation: str, others: list[str]) -> str:
    listing = ", ".join(others)
    return f"{first} {operation} {f'[{listing}]' if operation.endswith('in') else listing}"


def _is_in_order(constant: Node, kind: Kind, operation: str) -> bool:
    """Say whether the filter compares the constant with such a column as the ends were found.

    It does not for a time of day, nor for a period such as '2020-03', which is matched as text.
    """
    if kind == Kind.NUMBER or constant.operation != "text":
        return kind == Kind.NUMBER and constant.operation == "number"
    if kind == Kind.TEXT:
        return operation in EQUALITIES
    return bool(
        re.match(r"\d{4}" if operation in ORDERINGS else r"\d{4}-\d\d-\d\d", constant.value)
    )
