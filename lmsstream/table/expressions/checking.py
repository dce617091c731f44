"""The type of each part of an expression, which also settles how each column is read."""

import contextlib
import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum

from lmsstream.errors import UsageError, unknown
from lmsstream.table.chunks import LONG
from lmsstream.table.columns import LABELLED, Kind, Kinds
from lmsstream.table.date_columns import one_date
from lmsstream.table.expressions.syntax import DATE_FUNCTIONS, Expression, Node, mistake

ORDERINGS = ("<", "<=", ">", ">=")
EQUALITIES = ("==", "!=", "in", "not in")
_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ].*)?)?|\d\d?:\d\d(:.*)?")
_PERIOD = re.compile(r"\d{4}(-\d\d|[ -]?[QqMmWwH]\d\d?)")  # a label, such as the season 2012-13


class Type(StrEnum):
    NUMBER = "numbers"
    TRUTH = "conditions"  # which count as 1 and 0
    TEXT = "text"
    DATE = "dates"

    @property
    def kind(self) -> Kind:
        return {Type.TEXT: Kind.TEXT, Type.DATE: Kind.DATE}.get(self, Kind.NUMBER)


_NATURAL = dict.fromkeys(LABELLED, Type.TEXT) | {Kind.DATE: Type.DATE}
_ADVICE = {
    (Type.DATE, Type.NUMBER): " Take days(), year() or month() of them.",
    (Type.TEXT, Type.NUMBER): " Compare it with ==, or make it a category.",
}


def _is_long(node: Node) -> bool:
    return type(node.value) is int and abs(node.value) >= LONG


def may_need_digits(node: Node, derived: Collection[str]) -> bool:
    """Say whether a checked node's result may hang on last digits that its operands still have."""

    def has_digits(operand: Node) -> bool:
        if operand.operation == "column":
            return operand.type == Type.NUMBER and operand.value not in derived
        return type(operand.value) is int if node.operation == "//" else _is_long(operand)

    is_sensitive = node.operation in (*ORDERINGS, "==", "!=", "-", "//")
    return is_sensitive and all(map(has_digits, node.arguments))


def _with_first_days(compared: list[Node]) -> list[Node]:
    """A column may write the month 2020-03 as its first day. The constants are put last."""
    months = (own for own in compared if own.operation == "text" and own.type == Type.TEXT)
    days = [dataclasses.replace(own, value=f"{own.value}-01") for own in months]
    return sorted(compared, key=lambda own: own.operation == "text") + days


@dataclasses.dataclass(frozen=True)
class Checker:
    """It gives each node its type. A source's column takes the type that its use asks for."""

    expression: Expression
    kinds: Kinds  # of the source's columns
    derived: Mapping[str, Type]

    def checked(self, node: Node | None = None) -> Node:
        node = node or self.expression.root
        operation = node.operation
        if operation == "column":
            return dataclasses.replace(node, type=self._type_of_column(node))
        if operation in ("number", "text"):
            own = Type.TRUTH if isinstance(node.value, bool) else Type[operation.upper()]
            return dataclasses.replace(node, type=own)
        arguments = list(map(self.checked, node.arguments))
        result = Type.TRUTH
        if operation in ORDERINGS or operation in EQUALITIES:
            arguments = self._all_as(self._compared_as(operation, arguments), arguments)
            if operation in EQUALITIES and any(map(_is_long, arguments)):
                cause = "A computed number has lost its last digits past 2⁵³. Compare its source."
                raise self._mistake(node, cause)
            if operation in EQUALITIES and Kind.DATE in map(self._kind, arguments):
                arguments = _with_first_days(arguments)
        elif operation == "where":
            types = {own.type for own in arguments[1:]}
            result = Type.TEXT if Type.TEXT in types else Type.NUMBER
            result = Type.TRUTH if types == {Type.TRUTH} else result
            arguments = [
                self.read_as(Type.TRUTH, arguments[0]),
                *self._all_as(result, arguments[1:]),
            ]
        elif operation in DATE_FUNCTIONS:
            arguments = self._all_as(Type.DATE, arguments)
            result = Type.DATE if operation == "date" else Type.NUMBER
        elif operation != "isna":
            result = Type.TRUTH if operation in ("and", "or", "not") else Type.NUMBER
            arguments = self._all_as(result, arguments)
        if operation == "round" and len(arguments) == 2:
            digits = arguments[1]
            if type(digits.value) is not int or abs(digits.value) > 300:
                raise self._mistake(digits, "round takes its digits as a whole number.")
        return dataclasses.replace(node, arguments=tuple(arguments), type=result)

    def _mistake(self, node: Node, cause: object) -> UsageError:
        return mistake(self.expression.text, node.span, cause)

    def _type_of_column(self, node: Node) -> Type:
        name = node.value
        if name in self.derived:
            return self.derived[name]
        if name not in self.kinds:
            raise self._mistake(node, unknown("column", name, [*self.kinds, *self.derived]))
        if (kind := self.kinds[name]) in (Kind.OTHER, Kind.BYTES, Kind.COMPLEX):
            raise self._mistake(node, f"Column {name!r} is {kind}, which no expression can use.")
        if kind == Kind.VECTOR:
            raise self._mistake(node, f"{name!r} is a vector. Name a column, such as {name}_0.")
        return _NATURAL.get(kind, Type.NUMBER)

    def _kind(self, node: Node) -> Kind | None:
        """Give the kind of a column that is read from the source, and None for anything else."""
        is_read = node.operation == "column" and node.value not in self.derived
        return self.kinds[node.value] if is_read else None

    def _compared_as(self, operation: str, arguments: Sequence[Node]) -> Type:
        types = {own.type for own in arguments}
        kinds = set(map(self._kind, arguments))
        texts = [own.value for own in arguments if own.operation == "text"]
        is_ordered = operation in ORDERINGS
        if texts and all(map(_PERIOD.fullmatch, texts)) and not is_ordered and kinds != {None}:
            return Type.TEXT
        if Type.DATE in types:
            return Type.DATE
        if texts and all(map(_ISO.fullmatch, texts)) and (is_ordered or Kind.TEXT not in kinds):
            return Type.DATE
        is_long = any(map(_is_long, arguments))
        is_label = Type.TEXT in types or (is_long and kinds != {None})
        return Type.TEXT if is_label and not is_ordered else Type.NUMBER

    def _all_as(self, wanted: Type, nodes: Sequence[Node]) -> list[Node]:
        return [self.read_as(wanted, node) for node in nodes]

    def read_as(self, wanted: Type, node: Node) -> Node:
        """Give a checked node as the wanted type, or refuse it."""
        wanted = Type.NUMBER if wanted == Type.TRUTH else wanted
        found = Type.NUMBER if node.type == Type.TRUTH else Type(node.type)
        kind = self._kind(node)
        if found == wanted:
            return node
        if kind and (wanted != Type.NUMBER or kind == Kind.CODES):
            return dataclasses.replace(node, type=wanted)
        if node.type == Type.NUMBER and node.operation == "number" and wanted == Type.TEXT:
            return Node("text", value=str(node.value), span=node.span, type=wanted)
        if node.operation in ("text", "number") and wanted == Type.DATE:
            return self._date(node)
        shown = self.expression.text_of(node)
        advice = _ADVICE.get((found, wanted), "") if node.operation != "text" else ""
        found = Type(node.type)
        raise self._mistake(node, f"{shown} gives {found}, and this needs {wanted}.{advice}")

    def _date(self, node: Node) -> Node:
        text = str(node.value)
        if node.operation == "text":
            text = f"{text}-01" if re.fullmatch(r"\d{4}", text) else text
            with contextlib.suppress(ValueError):  # some calendars have a 30 February
                if _ISO.fullmatch(text) and one_date(re.sub("-02-(29|30)", "-02-28", text)):
                    return dataclasses.replace(node, value=text, type=Type.DATE)
        advice = "Write one in quotes, as '2024-03-31' or '2024-03-31 18:30', or use year()."
        raise self._mistake(node, f"{self.expression.text_of(node)} is not a date. {advice}")
