"""The specification: which columns are kept of a table, in what role, and how its rows are divided.

It says nothing of how a file is read. One `Spec` serves `compress`, the stream, `verify` and
`predict`, is saved with the coreset, and decides what may be merged.
"""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass, field
from typing import Any

from lmsstream.errors import (
    DataError,
    NotExactError,
    UsageError,
    require,
    require_choice,
    require_text,
)
from lmsstream.frozen import Frozen, frozen
from lmsstream.kernel.sizes import node_size
from lmsstream.table import limits
from lmsstream.table.columns import Kind, Vectors, in_full, too_many_columns
from lmsstream.table.dates import GREGORIAN
from lmsstream.table.expressions.checking import Type
from lmsstream.table.expressions.formula import Formula
from lmsstream.table.expressions.plan import Expressions, Plan, definitions
from lmsstream.table.expressions.syntax import parse
from lmsstream.table.forgetting import SPANS, Forgetting
from lmsstream.table.marks import only_settles_a_mark
from lmsstream.table.terms import Levels, Terms
from lmsstream.table.tokens import for_each_column, names_a_column

WEIGHT_ARGUMENT, FOLD_ARGUMENT = "<sample_weight>", "<fold>"  # passed beside a chunk, not in it
ROLES = ("weights", "by", "fold_by")  # each names a column that is not among the coreset's
FOUND = (
    "left_out",
    "units",
    "targets",
    "vectors",
    "repeated",
    "expressions",
    "model",
    "filters",
    "carried",
    "cluster_by",
    "time_is_number",
    "calendar",
)
STATED = ("derive", "where", "formula")  # once settled, they are `expressions` and `model`
_CHOICES: dict[str, tuple[object, ...]] = {
    "missing": ("keep", "drop", "error"),
    "fold_rule": ("interleave", "blocks"),
    "method": ("auto", "rows", "sketch"),
    "degree": (2, 4),
}
NAMED_LISTS = ("vectors", "repeated")


@dataclass(frozen=True)
class Spec(Frozen):
    """The fields carry the keywords' names. `choose_columns` settles them against a source."""

    columns: tuple[str, ...] = ()  # once settled: the terms, in the coreset's order
    exclude: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    weights: str | None = None
    freq_weights: str | None = None  # it is `weights` too, whose values are then counts of rows
    missing: str = "keep"
    folds: int | None = None
    fold_rule: str = "interleave"
    fold_by: str | None = None
    by: str | None = None
    absorb: tuple[str, ...] = ()  # factors. Once settled, one of several columns is an interaction
    method: str = "auto"
    degree: int = 2
    na_values: tuple[str, ...] = ()
    keep_values: tuple[str, ...] = ()
    derive: tuple[str, ...] = ()  # each is NAME=EXPRESSION
    where: str | None = None
    formula: str | None = None
    time: str | None = None
    window: str | None = None  # this and the next two are spans
    step: str | None = None
    half_life: str | None = None
    # These are found in the sources.
    left_out: Mapping[str, str] = field(default_factory=dict)  # with the reason
    units: Mapping[str, str] = field(default_factory=dict)  # that numbers in text were written with
    targets: tuple[str, ...] = ()  # the columns that were given as `y`
    vectors: Vectors = field(default_factory=dict)  # once settled: those that it reads from
    # From each of a grid's variables that is broadcast to the dimensions that it is repeated along.
    repeated: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    expressions: Expressions = field(default_factory=Expressions)
    model: Formula | None = None
    filters: bool = True  # else a row that fails `where` is kept, and its faults are gaps
    carried: tuple[str, ...] = ()  # the source's columns that go with its rows, unconverted
    cluster_by: tuple[str, ...] = ()  # factors too, which a fit reads for its errors
    time_is_number: bool = False  # else that column holds dates
    calendar: str = GREGORIAN  # of those dates

    def check(self) -> None:
        for name, choices in _CHOICES.items():
            require_choice(name, getattr(self, name), choices)
        for role in ("freq_weights", *ROLES):
            if not isinstance(getattr(self, role), str | None):
                raise UsageError(
                    f"`{role}` takes a column's name. Arrays of weights or folds go to "
                    "StreamingCoreset.update."
                )
        if self.freq_weights not in (None, self.weights):
            raise UsageError("Give `weights` or `freq_weights`, not both.")
        require_text("time", self.time)
        require_text("where", self.where)
        require_text("formula", self.formula)
        definitions(self.derive)
        if self.where is not None:
            parse(self.where)
        is_count = isinstance(self.folds, int) and 2 <= self.folds <= limits.MAX_FOLDS
        if self.folds is not None and not is_count:
            raise UsageError(f"`folds` must be a whole number from 2 to {limits.MAX_FOLDS:,}.")
        if self.folds and self.fold_by not in (None, "", FOLD_ARGUMENT):
            raise UsageError("Give `folds` or `fold_by`, not both.")
        if self.fold_rule == "blocks" and not self.folds:
            raise UsageError("`fold_rule='blocks'` needs `folds`.")
        if self.degree == 4 and self.method == "sketch":
            raise UsageError("A sketch holds second moments only: `degree=4` needs real rows.")
        if self.absorb and (self.folds or self.fold_by):
            raise NotExactError(
                "Folds cannot go with `absorb`: the effects come from all the rows, so each fold "
                "would be fitted with the rows that it is tested on. Give `alpha`, or let GCV or "
                "AIC choose it."
            )
        if self.forgetting and self.absorb:
            raise NotExactError(
                "`window` and `half_life` cannot go with `absorb`: the effects would change with "
                "each step. Keep one factor with `by`, or choose the rows with `where`."
            )
        if self.forgetting and self.fold_rule == "blocks":
            raise UsageError(
                "Blocks are cut among all the rows, the forgotten ones too. With `window` or "
                "`half_life`, use `fold_rule='interleave'` or `fold_by`."
            )
        if self.half_life and self.degree == 4:
            raise NotExactError(
                "Fourth moments, for `degree=4` or `poly=2`, cannot be kept under `half_life`. "
                "Write the squares and products in `formula`."
            )
        if self.absorb and self.by:
            raise NotExactError(
                "`by` cannot go with `absorb`, as each group's model would need effects of its "
                "own. Absorb that column too, or take one group with `where`. For clustered "
                "errors, fit with `cluster_by`."
            )

    @functools.cached_property
    def forgetting(self) -> Forgetting | None:
        return Forgetting.of(self.time, **{name: getattr(self, name) for name in SPANS})

    @property
    def roles(self) -> dict[str, str]:
        return {role: name for role in (*ROLES, "time") if (name := getattr(self, role))}

    @property
    def beside(self) -> tuple[str, ...]:
        """Every model on these rows needs these columns and factors, whatever its terms."""
        return (*self.roles.values(), *self.absorb, *self.cluster_by)

    @property
    def indispensable(self) -> tuple[str, ...]:
        """A row that lacks one of these columns serves no model."""
        return (*self.roles.values(), *self.identifiers)

    @functools.cached_property
    def identifiers(self) -> tuple[str, ...]:
        """These are the columns behind the factors that are absorbed, or that make clusters."""
        factors = map(self.expressions.factors, (*self.absorb, *self.cluster_by))
        return tuple(dict.fromkeys(name for own in factors for name in own))

    @functools.cached_property
    def terms(self) -> Terms:
        return Terms(self.columns, frozenset(self.categorical), self.expressions.interactions)

    @functools.cached_property
    def plan(self) -> Plan:
        products = {name: own for name, own in self.terms.numbers.items() if len(own) > 1}
        named = (name for name in self.identifiers if name not in self.taken_as_numbers)
        return self.expressions.plan(products, (*self.labels, *named))

    @functools.cached_property
    def numbers(self) -> tuple[str, ...]:
        """These are a block's columns of numbers, read or computed."""
        return tuple(self.terms.numbers)

    @functools.cached_property
    def with_gaps(self) -> frozenset[str]:
        """A row is complete in the columns if it has all of these."""
        return frozenset((*self.numbers, *self.categorical))

    @property
    def taken_as_numbers(self) -> tuple[str, ...]:
        """These are the factors of its `numbers`, and the weights."""
        factors = (name for own in self.terms.numbers.values() for name in own)
        return tuple(dict.fromkeys(filter(None, (*factors, self.weights))))

    @functools.cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (*self.categorical, self.by, self.fold_by))))

    @functools.cached_property
    def empty(self) -> tuple[str, ...]:
        """These columns were judged empty on the first rows, so the rest must be watched."""
        return tuple(name for name, reason in self.left_out.items() if reason == Kind.EMPTY)

    @functools.cached_property
    def read_as_numbers(self) -> tuple[str, ...]:
        time = self.time if self.time_is_number else None
        return self._read((*self.numbers, self.weights, time), Type.NUMBER)

    @functools.cached_property
    def read_as_dates(self) -> tuple[str, ...]:
        return self._read([None if self.time_is_number else self.time], Type.DATE)

    @functools.cached_property
    def read_as_text(self) -> tuple[str, ...]:
        """These are the source's columns that give labels, text or dates, or are carried."""
        read = self._read((*self.labels, *self.identifiers), Type.TEXT)
        return tuple(dict.fromkeys((*read, *self.read_as_dates, *self.carried)))

    def _read(self, names: Iterable[str | None], *types: Type) -> tuple[str, ...]:
        own = (name for name in names if name and name not in self.computed)
        return tuple(dict.fromkeys((*own, *self.plan.inputs_of(*types))))

    @functools.cached_property
    def needed(self) -> tuple[str, ...]:
        """These are all the columns that a source must give."""
        return tuple(dict.fromkeys((*self.read_as_numbers, *self.read_as_text, *self.empty)))

    @functools.cached_property
    def required(self) -> tuple[str, ...]:
        """A source may lack an empty column, and a chunk its weights."""
        optional = {*self.empty, WEIGHT_ARGUMENT}
        return tuple(name for name in self.needed if name not in optional)

    @functools.cached_property
    def fetched(self) -> tuple[str, ...]:
        """A source gives those of these that it has: a vector whole, or else its elements."""
        return (*self.needed, *self.vectors)

    @functools.cached_property
    def kept_vectors(self) -> Vectors:
        """In a model, a vector's name stands for those of its columns that are kept."""
        kept = set(self.columns)
        found = {name: tuple(filter(kept.__contains__, own)) for name, own in self.vectors.items()}
        return frozen({name: own for name, own in found.items() if own and name not in kept})

    @functools.cached_property
    def stretches(self) -> Vectors:
        """These are the `numbers` in order, with each vector that lies whole among them as one."""
        starts = {own[0]: name for name, own in self.vectors.items()}
        found = {}
        place = 0
        while place < len(self.numbers):
            name = self.numbers[place]
            own = self.vectors[starts[name]] if name in starts else ()
            is_whole = own and self.numbers[place : place + len(own)] == own
            found[starts[name] if is_whole else name] = own if is_whole else (name,)
            place += len(own) if is_whole else 1
        return frozen(found)

    @functools.cached_property
    def watched(self) -> tuple[str, ...]:
        """Only expressions read these columns of numbers, so no block holds their gap marks."""
        held = {*self.numbers, self.weights}
        return tuple(name for name in self.plan.inputs_of(Type.NUMBER) if name not in held)

    @functools.cached_property
    def computed(self) -> frozenset[str]:
        return frozenset((*self.plan.derived, *self.plan.products))

    def takes_just(self, names: tuple[str, ...]) -> bool:
        """Say whether it needs just these columns, as numbers and in this order."""
        is_same = names == self.numbers and self.needed in (names, (*names, WEIGHT_ARGUMENT))
        return is_same and not (self.expressions or self.identifiers or self.time)

    @property
    def has_positional_folds(self) -> bool:
        return self.folds is not None and self.fold_by is None

    def with_tokens(self, na_values: Iterable[str] = (), keep_values: Iterable[str] = ()) -> "Spec":
        missing = tuple(dict.fromkeys((*self.na_values, *na_values)))
        kept = tuple(dict.fromkeys((*self.keep_values, *keep_values)))
        return dataclasses.replace(self, na_values=missing, keep_values=kept)

    def with_vectors(self, vectors: Vectors) -> "Spec":
        """Take in a source's vectors, and put their columns wherever an option names one."""
        derived = definitions(self.derive).keys() | self.expressions.derive.keys()
        vectors = {name: own for name, own in vectors.items() if name not in derived}
        return dataclasses.replace(
            self,
            columns=in_full(self.columns, vectors, self.roles.values()),
            exclude=(*self.exclude, *in_full(self.exclude, vectors)),
            categorical=in_full(self.categorical, vectors),
            targets=in_full(self.targets, vectors),
            na_values=for_each_column(self.na_values, vectors),
            keep_values=for_each_column(self.keep_values, vectors),
            vectors={**self.vectors, **vectors},
        )

    def with_used_vectors(self) -> "Spec":
        needed = set(self.needed)
        used = {name: own for name, own in self.vectors.items() if not needed.isdisjoint(own)}
        return dataclasses.replace(self, vectors=used)

    def only_for(self, names: Iterable[str]) -> "Spec":
        """Keep these terms, and those that coding their levels may need."""
        wanted = [set(self.terms.factors(name)) for name in names]
        named = set(map(frozenset, wanted))
        crossed = [own for own in wanted if len(own) > 1]
        columns = tuple(
            name
            for name in self.columns
            if (own := frozenset(self.terms.factors(name))) in named
            or any(map(own.issubset, crossed))
        )
        factors = {own for name in columns for own in self.terms.factors(name)}
        return dataclasses.replace(
            self,
            columns=columns,
            categorical=tuple(name for name in self.categorical if name in factors),
            expressions=self.expressions.only_for({*columns, *self.beside}),
        ).with_used_vectors()

    def without_filter(self) -> "Spec":
        unfiltered = dataclasses.replace(self.expressions, where=None)
        return dataclasses.replace(self, expressions=unfiltered).only_for(self.columns)

    def expanded(self, levels: Levels) -> tuple[str, ...]:
        """Name the coreset's columns, with an indicator for each level of each category."""
        return self.terms.expanded(levels)

    def width(self, levels: Mapping[str, Sized]) -> int:
        return self.terms.width(levels)

    def method_for(self, width: int, parts: int = 1) -> str:
        """The choice depends on a node's own size alone, so the workers leave no trace in it."""
        if self.method != "auto":
            return self.method
        is_large = width > limits.AUTO_ROWS_COLUMNS or parts > limits.AUTO_ROWS_PARTS
        return "sketch" if self.degree == 2 and is_large else "rows"

    def node_size(self, width: int, parts: int) -> int:
        steps = self.forgetting.n_steps if self.forgetting else 1
        return node_size(width, self.degree, max(parts, 1), steps)

    def check_levels(self, levels: Mapping[str, Sized]) -> None:
        """Refuse categories, groups or folds that have grown past a limit."""
        bounds = [(name, limits.MAX_LEVELS, "categorical") for name in self.categorical]
        bounds.append((self.by or "", limits.MAX_GROUPS, "by"))
        bounds.append((self.fold_by or "", limits.MAX_FOLDS, "fold_by"))
        for name, most, option in bounds:
            if len(levels.get(name, ())) > most:
                raise DataError(
                    f"Column {name!r} has more than {most:,} levels, the limit for `{option}`. "
                    "If it is an identifier, leave it out."
                )
        width = self.width(levels)
        counted = ", counting the levels seen so far" if self.categorical else ""
        if width > limits.MAX_COLUMNS:
            raise too_many_columns(width)
        if self.degree == 4 and width > limits.MAX_QUARTIC_COLUMNS:
            raise DataError(
                f"The table has {width:,} columns{counted}, and `degree=4` takes at most "
                f"{limits.MAX_QUARTIC_COLUMNS}. Choose fewer with `columns`."
            )
        if self.method == "rows" and width > limits.MAX_ROWS_COLUMNS:
            raise DataError(
                f"The table has {width:,} columns{counted}, and real rows are kept for at most 100 "
                "and a target. Use `method='sketch'`, or choose fewer with `columns`."
            )

    @functools.cached_property
    def format_version(self) -> int:
        """It is 1 where a reader of format 1 would read the sources as this specification does."""
        is_new = any(map(names_a_column, self.na_values)) or "‰" in self.units.values()
        is_new = is_new or bool(self.expressions or self.model or self.freq_weights or self.absorb)
        is_new = is_new or bool(self.forgetting)
        return 2 if is_new or not all(map(only_settles_a_mark, self.keep_values)) else 1

    def stated(self) -> dict[str, Any]:
        """Give the formula, the filter and the derived columns, as reports show them."""
        formula = self.model and self.model.text
        return {
            "formula": formula,
            "where": self.expressions.where,
            "derive": dict(self.expressions.derive),
            "absorb": list(self.absorb),
        }

    def require_joinable(self, name: str) -> None:
        if self.absorb:
            raise NotExactError(
                f"{name} has absorbed effects, so it cannot be merged or appended: the effects "
                "depend on all the rows, and more rows would change every one that is kept. "
                "Compress all the sources in one run."
            )

    def require_computable(self) -> None:
        """Check a stored specification: what it takes for a number must be derived as one."""
        for name in self.plan.derived.keys() & self.taken_as_numbers:
            require(self.plan.type_of(name).kind == Kind.NUMBER, f"{name!r} is no number")
