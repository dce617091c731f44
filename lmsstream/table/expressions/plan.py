"""The expressions that a coreset or a model stores, and the plan for computing some of them."""

import dataclasses
import functools
import graphlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from lmsstream.errors import DataError, UsageError, keyword, listed, made_otherwise, require
from lmsstream.frozen import Frozen
from lmsstream.table.columns import Kind, Kinds, as_names, texts
from lmsstream.table.date_text import CLOCK, ORDERS
from lmsstream.table.expressions.checking import Checker, Type, may_need_digits
from lmsstream.table.expressions.syntax import Expression, Node, parse, quoted
from lmsstream.table.limits import MAX_COLUMNS, MAX_DERIVED, MAX_FACTORS

JSON_KEYS = ("derive", "where", "interactions", "inputs", "date_orders")
_DEFINITION = re.compile(r"\s*(?:`([^`]+)`|([^`=<>!]*[^`=<>!\s]))\s*=(?!=)(.*)", re.DOTALL)


def as_definitions(value: Any) -> tuple[str, ...]:
    """A caller may give `NAME=EXPRESSION`, several of them, or a mapping."""
    if not isinstance(value, Mapping):
        return as_names(value)
    if not all(isinstance(text, str) for text in value.values()):
        raise UsageError("`derive` takes each expression as text, such as {'ratio': 'a / b'}.")
    return tuple(f"{quoted(str(name))}={text}" for name, text in value.items())


def definitions(given: Collection[str]) -> dict[str, str]:
    """Give each derived column's expression, once it is known to parse."""
    if len(given) > MAX_DERIVED:
        raise UsageError(f"`derive` makes at most {MAX_DERIVED:,} columns.")
    found: dict[str, str] = {}
    for definition in given:
        parts = _DEFINITION.fullmatch(definition)
        if not parts:
            raise UsageError(f"`derive` takes NAME=EXPRESSION, not {definition[:80]!r}.")
        if (name := parts[1] or parts[2]) in found:
            raise UsageError(f"`derive` names {name!r} twice.")
        found[name] = parse(parts[3]).text
    return found


@dataclass(frozen=True)
class Plan(Frozen):
    """Checked expressions. Each derived column comes after those that it uses."""

    derived: Mapping[str, Expression]
    condition: Expression | None
    for_condition: frozenset[str]  # the derived columns that it uses
    products: Mapping[str, tuple[str, ...]]  # columns of numbers, each with its factors

    def type_of(self, name: str) -> Type:
        return Type(self.derived[name].root.type)

    def _nodes(self) -> Iterator[Node]:
        for expression in filter(None, (self.condition, *self.derived.values())):
            yield from expression.root.walk()

    @functools.cached_property
    def inputs(self) -> tuple[tuple[str, Type], ...]:
        """These are the source's columns that it reads, each with a type that it is read as."""
        found = [
            (node.value, Type(node.type)) for node in self._nodes() if node.operation == "column"
        ]
        found += [(name, Type.NUMBER) for factors in self.products.values() for name in factors]
        return tuple(own for own in dict.fromkeys(found) if own[0] not in self.derived)

    @functools.cached_property
    def size(self) -> int:
        """Count the columns that it may hold at once."""
        computed = (node.operation not in ("number", "text") for node in self._nodes())
        return sum(computed) + len(self.products)

    @functools.cached_property
    def read_by_digits(self) -> frozenset[str]:
        """A source must not round the long integers in these columns."""
        nodes = (node for node in self._nodes() if may_need_digits(node, self.derived))
        return frozenset(
            own.value for node in nodes for own in node.arguments if own.operation == "column"
        )

    def inputs_of(self, *types: Type) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for name, own in self.inputs if own in types))


@dataclass(frozen=True)
class Expressions(Frozen):
    """It is false where every column is used as it is read, and every row."""

    derive: Mapping[str, str] = field(default_factory=dict)  # a formula's `log(x)` among them
    where: str | None = None
    interactions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # with their factors
    inputs: Kinds = field(default_factory=dict)  # the source's columns that the expressions name
    date_orders: Mapping[str, str] = field(default_factory=dict)  # of the dates in text

    def __bool__(self) -> bool:
        return bool(self.derive or self.where or self.interactions)

    def factors(self, term: str) -> tuple[str, ...]:
        return self.interactions.get(term, (term,))

    def reached_from(self, names: Iterable[str]) -> list[str]:
        """Give the names, and all that they are derived from."""
        found = list(dict.fromkeys(names))
        seen = set(found)
        for name in found:  # which grows
            new = parse(self.derive[name]).columns if name in self.derive else ()
            found += [own for own in new if own not in seen]
            seen.update(new)
        return found

    def read_for(self, names: Iterable[str]) -> set[str]:
        """Give the source's columns that are behind these."""
        return set(self.reached_from(names)).difference(self.derive)

    @property
    def tested(self) -> list[str]:
        """These are the columns that the filter needs."""
        return self.reached_from(parse(self.where).columns if self.where else ())

    def only_for(self, terms: Collection[str]) -> "Expressions":
        """Keep what these columns and the filter need."""
        factors = (name for term in terms for name in self.factors(term))
        used = {*self.reached_from(factors), *self.tested}
        derive = {name: text for name, text in self.derive.items() if name in used}
        named = {*self.tested, *(own for text in derive.values() for own in parse(text).columns)}
        return Expressions(
            derive,
            self.where,
            {name: own for name, own in self.interactions.items() if name in terms},
            {name: kind for name, kind in self.inputs.items() if name in named},
            {name: order for name, order in self.date_orders.items() if name in named | used},
        )

    def plan(
        self, products: Mapping[str, tuple[str, ...]] | None = None, labels: Collection[str] = ()
    ) -> Plan:
        """Check every expression. Another name for a column is read as text, if it is a label."""
        parsed = {name: parse(text) for name, text in self.derive.items()}
        uses = {name: [own for own in parsed[name].columns if own in parsed] for name in parsed}
        try:
            order = list(graphlib.TopologicalSorter(uses).static_order())
        except graphlib.CycleError as error:
            raise UsageError(f"{listed(error.args[1][:1])} is derived from itself.") from None
        used = {name for own in uses.values() for name in own} | set(self.tested)
        types: dict[str, Type] = {}
        derived = {}
        for name in order:
            checker = Checker(parsed[name], self.inputs, types)
            root = checker.checked()
            if name in labels and name not in used and root.value in self.inputs:
                root = checker.read_as(Type.TEXT, root) if root.operation == "column" else root
            derived[name] = Expression(parsed[name].text, root)
            types[name] = Type(root.type)
        condition = None
        if self.where:
            checker = Checker(parse(self.where), self.inputs, types)
            root = checker.read_as(Type.TRUTH, checker.checked())
            condition = Expression(checker.expression.text, root)
        return Plan(
            derived, condition, frozenset(self.tested).intersection(derived), products or {}
        )

    def merged_with(self, other: "Expressions", name: str) -> "Expressions":
        """Give the expressions of both tables' rows together, or refuse the other by `name`."""
        pairs = [("where", "", self.where, other.where)]
        for column in {**self.derive, **other.derive}:
            pairs.append(
                ("derive", f"{column}=", self.derive.get(column), other.derive.get(column))
            )
        for option, start, *both in pairs:
            if _tree(both[0]) != _tree(both[1]):
                lacking = f"no {start[:-1]!r} in `derive`" if start else "no `where`"
                wanted, found = (keyword(option, start + own) if own else lacking for own in both)
                raise made_otherwise(name, found, wanted)
        if self.interactions != other.interactions:
            raise DataError(f"{name} has other interactions than the first.")
        orders = {**self.date_orders, **other.date_orders}
        agreed = {key: own for key, own in orders.items() if self.date_orders.get(key, own) == own}
        return dataclasses.replace(self, date_orders=agreed)

    def to_json(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in JSON_KEYS} if self else {}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Expressions":
        """Whatever is amiss raises one of `errors.MALFORMED`."""
        if stored.keys().isdisjoint(JSON_KEYS):
            return cls()
        derive, where, interactions, inputs, orders = (stored[key] for key in JSON_KEYS)
        texts([*derive.values(), "" if where is None else where])
        require(len(derive) <= MAX_DERIVED + MAX_COLUMNS, "it derives too many columns")
        require(set(orders.values()) <= {*ORDERS, CLOCK}, "an order of dates is unknown")
        for name, factors in interactions.items():
            is_whole = name == ":".join(texts(factors)) and 1 < len(factors) <= MAX_FACTORS
            require(is_whole, f"{name!r} is no interaction")
        kinds = {name: Kind(kind) for name, kind in inputs.items()}
        found = cls(derive, where, interactions, kinds, orders)
        try:
            found.plan()
        except UsageError as error:
            raise ValueError(str(error).partition("\n")[0]) from None
        return found


def _tree(text: str | None) -> Node | None:
    return parse(text).root if text else None
