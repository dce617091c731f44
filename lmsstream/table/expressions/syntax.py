"""An expression's text, as a tree of the few operations that there are. Python only parses it."""

import ast
import functools
import keyword
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lmsstream.errors import UsageError, unknown
from lmsstream.table.limits import MAX_DEPTH, MAX_TEXT_LENGTH

Span = tuple[int, int]  # of characters

_NUMERIC = ("log", "log1p", "log10", "exp", "sqrt", "abs", "sin", "cos", "radians", "floor")
DATE_FUNCTIONS = ("year", "month", "day", "hour", "weekday", "date", "days")
_ARGUMENT_COUNTS = {
    **dict.fromkeys(_NUMERIC, range(1, 2)),
    "round": range(1, 3),
    **dict.fromkeys(("minimum", "maximum"), range(2, MAX_TEXT_LENGTH)),
    "where": range(3, 4),
    **dict.fromkeys(("isna", *DATE_FUNCTIONS), range(1, 2)),
}
_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.And: "and",
    ast.Or: "or",
    ast.Not: "not",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_INSTEAD: dict[type, str] = {
    ast.BitXor: "Write ** for a power.",
    ast.BitAnd: "Write and, not &.",
    ast.BitOr: "Write or, not |.",
    ast.Invert: "Write not, in place of ~.",
    ast.IfExp: "Write where(condition, a, b).",
    **dict.fromkeys((ast.Is, ast.IsNot), "Write == to compare, or isna(x) to find gaps."),
}
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
QUOTED_NAME = re.compile(rf"{_STRING}|`(?P<name>[^`]+)`")  # text is matched only to be passed over
_BACKTICKS = "Put backticks around a name with spaces or signs in it."
_SHOWN = 36  # characters on each side of a mistake


@dataclass(frozen=True)
class Node:
    """Two trees are equal whatever their texts' spaces and brackets."""

    operation: str  # or "column", "number" or "text", which have a value and no arguments
    arguments: tuple["Node", ...] = ()
    value: Any = None
    span: Span = field(default=(0, 0), compare=False)
    type: str = ""  # once it has been checked

    def walk(self) -> Iterator["Node"]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()


@dataclass(frozen=True)
class Expression:
    text: str
    root: Node

    @functools.cached_property
    def columns(self) -> tuple[str, ...]:
        names = (node.value for node in self.root.walk() if node.operation == "column")
        return tuple(dict.fromkeys(names))

    def text_of(self, node: Node) -> str:
        return self.text[slice(*node.span)]


def mistake(text: str, span: Span, cause: object) -> UsageError:
    """Give the cause, and under it the text with its faulty part marked."""
    start = min(span[0], len(text))
    end = min(max(span[1], start + 1), start + 2 * _SHOWN)
    before = ("…" if start > _SHOWN else "") + text[max(start - _SHOWN, 0) : start]
    rest = text[start : end + _SHOWN] + ("…" if len(text) > end + _SHOWN else "")
    line = re.sub(r"\s", " ", before + rest)
    return UsageError(f"{cause}\n    {line}\n    {' ' * len(before)}{'^' * (end - start)}")


def quoted(name: str) -> str:
    """Spell a column's name as an expression."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


def require_short(text: str, what: str) -> None:
    if len(text) > MAX_TEXT_LENGTH:
        limit = f"the limit is {MAX_TEXT_LENGTH:,}"
        raise UsageError(f"The {what} has {len(text):,} characters, and {limit}.")


@functools.lru_cache(maxsize=1 << 12)
def parse(text: str) -> Expression:
    require_short(text, "expression")
    text = text.strip()
    return Expression(text, _Parser(text).root())


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        # Python sees a name of the same length for one in backticks, so every place stays true.
        masked = QUOTED_NAME.sub(lambda own: "_" * len(own[0]) if own["name"] else own[0], text)
        self._masked = re.sub("[\t\r\n]", " ", masked)
        self._bytes = self._masked.encode(errors="replace")

    def root(self) -> Node:
        bare = re.sub(_STRING, lambda own: " " * len(own[0]), self._masked)
        if comment := re.search("#", bare):
            raise mistake(self._text, comment.span(), f"There is a stray #. {_BACKTICKS}")
        if date := re.search(r"(?<![\w.])\d{4}-\d\d-\d\d(?![\w.])", bare):
            raise mistake(self._text, date.span(), "Put quotes around a date.")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self._masked, mode="eval")
        except (SyntaxError, ValueError) as error:
            place = (getattr(error, "offset", None) or len(self._text) + 1) - 1
            advice = _BACKTICKS
            if re.search("(?<![<>=!])=(?!=)", bare):
                advice = "Write == to compare."
            said = str(getattr(error, "msg", error)).partition(". ")[0].partition(";")[0]
            cause = f"The expression cannot be read: {said}. {advice}"
            raise mistake(self._text, (place, place), cause) from None
        except (RecursionError, MemoryError):
            raise self._too_deep((0, 1)) from None
        return self._node(tree.body, 1)

    def _too_deep(self, span: Span) -> UsageError:
        cause = f"The expression is more than {MAX_DEPTH} operations deep. Derive it in steps."
        return mistake(self._text, span, cause)

    def _span(self, node: Any) -> Span:
        """Python counts bytes."""
        ends = node.col_offset, node.end_col_offset
        start, end = (len(self._bytes[:own].decode()) for own in ends)
        return start, end

    def _refusal(self, node: ast.AST, cause: object) -> UsageError:
        return mistake(self._text, self._span(node), cause)

    def _node(self, node: ast.expr, depth: int) -> Node:
        span = self._span(node)
        if depth > MAX_DEPTH:
            raise self._too_deep(span)

        def applied(operation: str, *arguments: ast.expr) -> Node:
            return Node(
                operation, tuple(self._node(own, depth + 1) for own in arguments), span=span
            )

        # The name is taken from the text, as Python would change `µ` to `μ`.
        if isinstance(node, ast.Name | ast.Attribute) and (name := self._name(node)):
            return Node("column", value=name, span=span)
        match node:
            case ast.Constant(str(text)):
                return Node("text", value=text, span=span)
            case ast.Constant(int(number) | float(number)):
                if abs(number) > 1.7976931348623157e308:
                    raise self._refusal(node, "That number is too large.")
                return Node("number", value=number, span=span)
            case ast.Constant(None):
                raise self._refusal(node, "Write isna(x) to find gaps.")
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float()) as operand):
                return Node("number", value=-self._node(operand, depth).value, span=span)
            case ast.UnaryOp(operator, operand):
                return applied(self._operation(operator, node), operand)
            case ast.BinOp(left, operator, right):
                return applied(self._operation(operator, node), left, right)
            case ast.BoolOp(operator, values):
                return applied(self._operation(operator, node), *values)
            case ast.Compare():
                return self._comparison(node, depth)
            case ast.Call(function, arguments, []):
                return applied(self._function(function, node, len(arguments)), *arguments)
            case ast.Call(_, _, [first, *_]):
                raise self._refusal(first, "A function's arguments take no names.")
        raise self._refusal(node, _INSTEAD.get(type(node), "An expression cannot hold this."))

    def _name(self, node: ast.expr) -> str | None:
        """A name may have points in it, as `Sepal.Length` does."""
        text = self._text[slice(*self._span(node))]
        if re.fullmatch("`[^`]+`", text):
            return text[1:-1]
        return text if all(own.isidentifier() for own in text.split(".")) else None

    def _operation(self, operator: ast.AST, node: ast.expr) -> str:
        if type(operator) not in _OPERATORS:
            raise self._refusal(node, _INSTEAD.get(type(operator), "There is no such operator."))
        return _OPERATORS[type(operator)]

    def _function(self, function: ast.expr, call: ast.expr, count: int) -> str:
        name = self._text[slice(*self._span(function))]
        if name not in _ARGUMENT_COUNTS:
            cause = unknown("function", name, _ARGUMENT_COUNTS)
            raise self._refusal(function, f"{cause} {_BACKTICKS}")
        if count not in (allowed := _ARGUMENT_COUNTS[name]):
            more = {1: "", 2: f" or {allowed[-1]}"}.get(len(allowed), " or more")
            noun = "argument" if allowed[-1] == 1 else "arguments"
            raise self._refusal(call, f"{name} takes {allowed[0]}{more} {noun}, not {count}.")
        return name

    def _comparison(self, node: ast.Compare, depth: int) -> Node:
        """`a < b < c` is `a < b and b < c`."""
        span = self._span(node)
        pairs = []
        left = self._node(node.left, depth + 1)
        for place, (operator, right) in enumerate(zip(node.ops, node.comparators, strict=True)):
            operation = self._operation(operator, node)
            if place and any(own.operation in ("and", "or") for own in left.walk()):
                # Each such level would double the work.
                raise self._refusal(node, "Write this chain of comparisons with and.")
            is_list = operation in ("in", "not in")
            items = getattr(right, "elts", [right]) if is_list else [right]
            others = tuple(self._node(item, depth + 1) for item in items)
            if is_list and (
                not others or any(o.operation not in ("number", "text") for o in others)
            ):
                raise self._refusal(
                    right, "in takes a list of values, such as [1, 2] or ['a', 'b']."
                )
            pairs.append(Node(operation, (left, *others), span=span))
            left = others[-1]
        return pairs[0] if len(pairs) == 1 else Node("and", tuple(pairs), span=span)
