"""What a run will ask of its sources, as far as that is known before they are opened."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from lmsstream.table.expressions.formula import parse_formula
from lmsstream.table.expressions.plan import Expressions, definitions
from lmsstream.table.modelling import columns_in
from lmsstream.table.spec import Spec


@dataclass(frozen=True)
class Wanted:
    """By it a source chooses among its tables, and passes over rows that the filter leaves out."""

    names: frozenset[str] = frozenset()  # of the columns that are named
    is_complete: bool = False  # no other column will be read
    hints: frozenset[str] = frozenset()  # which a source may lack, but show the table that is meant
    filter: Expressions = field(default_factory=Expressions)  # unchecked

    def besides(self, supplied: Collection[str]) -> "Wanted":
        """Give what is wanted of a file whose folders supply some columns."""
        hints = self.hints | self.names.intersection(supplied)
        return replace(self, names=self.names.difference(supplied), hints=hints)

    @classmethod
    def by_options(cls, spec: Spec) -> "Wanted":
        expressions = Expressions(definitions(spec.derive), spec.where)
        named = [*spec.columns, *spec.categorical, *spec.roles.values(), *spec.targets]
        named += [own for name in (*spec.absorb, *spec.cluster_by) for own in columns_in(name)]
        is_complete = bool(spec.columns)
        if spec.formula is not None:
            written = parse_formula(spec.formula)
            factors = (*written.factors, *written.absorbed_factors)
            named += [name for factor in factors for name in factor.columns]
            is_complete |= not written.has_dot
        named += [] if is_complete else expressions.derive
        reached = expressions.reached_from(name for name in named if name not in spec.exclude)
        names = frozenset((*reached, *expressions.tested)).difference(expressions.derive)
        return cls(names, is_complete, filter=expressions)

    @classmethod
    def by_stored(cls, spec: Spec, targets: Iterable[str] = ()) -> "Wanted":
        if spec.filters:
            return cls(frozenset(spec.required), True, frozenset(targets), spec.expressions)
        beside = frozenset((*targets, *spec.expressions.tested))
        return cls(frozenset(spec.without_filter().required), True, beside)
