"""Terms, and the columns that they expand to.

A term is a column of numbers, a category, or an interaction: a product of such factors. One with
categories has a column for each combination of their levels, which holds the product of its numbers
in the rows of that combination, and zero elsewhere.
"""

import functools
import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass

from lmsstream.errors import UsageError
from lmsstream.frozen import frozen
from lmsstream.table.columns import indicator_name
from lmsstream.table.labels import in_order
from lmsstream.table.limits import MAX_FACTORS

Levels = Mapping[str, tuple[str, ...]]  # of each category, in order
Term = tuple[str, ...]  # the names of its factors
Coding = dict[str, bool]  # a term's factors, each with whether it leaves out a level


@dataclass(frozen=True)
class Terms:
    names: tuple[str, ...]
    categorical: Collection[str]
    interactions: Mapping[str, Term]

    def factors(self, name: str) -> Term:
        return self.interactions.get(name, (name,))

    def categories(self, name: str) -> Term:
        return tuple(own for own in self.factors(name) if own in self.categorical)

    def numeric_factors(self, name: str) -> Term:
        return tuple(own for own in self.factors(name) if own not in self.categorical)

    def number(self, name: str) -> str:
        """Name the product of the term's numbers. It is "" where it has none."""
        return ":".join(self.numeric_factors(name))

    @functools.cached_property
    def numbers(self) -> Mapping[str, Term]:
        """These are the columns of numbers that the terms are made from, with their factors."""
        found = filter(None, map(self.numeric_factors, self.names))
        return frozen({":".join(factors): factors for factors in found})

    def columns(self, name: str, levels: Levels) -> dict[str, tuple[str, ...]]:
        """Name a term's columns, each with its levels. The first category's change fastest."""
        categories = self.categories(name)
        if not categories:
            return {name: ()}
        found = {}
        for backwards in itertools.product(*(levels.get(own, ()) for own in categories[::-1])):
            found[self.column(name, backwards[::-1])] = backwards[::-1]
        return found

    def column(self, name: str, combination: Sequence[str]) -> str:
        level = dict(zip(self.categories(name), combination, strict=True))
        factors = self.factors(name)
        return ":".join(indicator_name(own, level[own]) if own in level else own for own in factors)

    def expanded(self, levels: Levels) -> tuple[str, ...]:
        if not self.categorical:
            return self.names
        return tuple(column for name in self.names for column in self.columns(name, levels))

    def indicators(self, levels: Levels) -> dict[str, tuple[str, ...]]:
        """Give the term and the levels behind each column that has levels."""
        return {
            column: (name, *combination)
            for name in (self.names if self.categorical else ())
            for column, combination in self.columns(name, levels).items()
            if combination
        }

    def width(self, levels: Mapping[str, Sized]) -> int:
        """Count the columns. A category that has shown no level yet counts as one."""
        if not self.categorical:
            return len(self.names)
        counts = {name: len(levels.get(name, ())) or 1 for name in self.categorical}
        return sum(math.prod(map(counts.__getitem__, self.categories(own))) for own in self.names)


def joined_levels(categories: Iterable[str], *each: Levels) -> Levels:
    return {
        name: in_order(level for own in each for level in own.get(name, ())) for name in categories
    }


def require_few_factors(terms: Iterable[Sized]) -> None:
    if max(map(len, terms), default=0) > MAX_FACTORS:
        raise UsageError(f"An interaction has at most {MAX_FACTORS} factors.")


def quadratic_names(names: Sequence[str]) -> tuple[str, ...]:
    pairs = itertools.combinations_with_replacement(names, 2)
    return (*names, *(f"{a}^2" if a == b else f"{a}*{b}" for a, b in pairs))


def distinct(terms: Iterable[Term]) -> list[Term]:
    """`a:b` and `b:a` are one term, under the spelling that comes first."""
    found: dict[frozenset[str], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    return list(found.values())


def codings(
    terms: Iterable[Term], categorical: Collection[str], intercept: bool
) -> dict[Term, list[Coding]]:
    """Give each term the columns that it adds to the terms before it, by formulaic's rule.

    A category's levels span the constant and its contrasts, which are all levels but one. So a term
    spans a piece for each subset of its categories: their contrasts, times its numbers. It is given
    the pieces that no earlier term has.
    """
    spanned: set[frozenset[str]] = {frozenset()} if intercept else set()
    found = {}
    for term in terms:
        choices = (([own], []) if own in categorical else ([own],) for own in term)
        pieces = [list(itertools.chain(*chosen)) for chosen in itertools.product(*choices)]
        new = [piece for piece in pieces if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, new))
        joined = _joined([{own: own in categorical for own in piece} for piece in new])
        found[term] = [{own: piece[own] for own in term if own in piece} for piece in joined]
    return found


def _joined(pieces: list[Coding]) -> list[Coding]:
    """A piece, and that piece times a category's contrasts, are it times all the levels."""
    done: list[Coding] = []
    for piece in sorted(pieces, key=len):
        for smaller in done:
            extra = piece.keys() - smaller.keys()
            if len(extra) == 1 and smaller.items() <= piece.items() and piece[name := extra.pop()]:
                done = _joined([*(own for own in done if own != smaller), piece | {name: False}])
                break
        else:
            done.append(piece)
    return done
