"""A formula's targets and terms. formulaic only parses it, and computes nothing."""

import ast
import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lmsstream.errors import UsageError, require
from lmsstream.table.columns import Vectors, texts
from lmsstream.table.expressions.loading import formulaic_parser
from lmsstream.table.expressions.syntax import (
    QUOTED_NAME,
    Span,
    mistake,
    parse,
    quoted,
    require_short,
)
from lmsstream.table.limits import MAX_COLUMNS, MAX_FACTORS
from lmsstream.table.terms import Term, distinct, require_few_factors

_MOST_PRODUCTS = 100_000  # that formulaic may form on its way to the terms
_BRACKETED = ("endog", "instruments")
_HELD = "bracketed"  # it holds the place of [ ~ ] among the terms
_EFFECTS = "Effects come last, after one |, as in 'y ~ x | firm + state:year'."
_BRACKETS = "Instruments are added once, as in 'y ~ x + [a ~ z1 + z2]'."


@dataclass(frozen=True)
class Formula:
    """A model, in the names of a coreset's columns."""

    text: str
    targets: tuple[str, ...]
    terms: tuple[Term, ...]  # those of fewer factors first
    intercept: bool
    recast: tuple[str, ...] = ()  # the factors that are categories only by its C()
    endog: tuple[Term, ...] = ()  # these two are within its [ ~ ], and not among the `terms`
    instruments: tuple[Term, ...] = ()

    @property
    def sides(self) -> tuple[tuple[Term, ...], ...]:
        return self.terms, self.endog, self.instruments

    @property
    def meaning(self) -> object:
        return set(self.targets), [set(map(frozenset, own)) for own in self.sides], self.intercept

    def to_json(self) -> dict[str, Any]:
        return {key: own for key, own in vars(self).items() if own or key not in _BRACKETED}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Formula":
        sides = stored["terms"], *(stored.get(key, []) for key in _BRACKETED)
        terms, endog, instruments = (tuple(map(texts, own)) for own in sides)
        is_whole = all(0 < len(term) <= MAX_FACTORS for term in (*terms, *endog, *instruments))
        require(is_whole and bool(endog) == bool(instruments), "its formula is not whole")
        text = texts([stored["text"]])[0]
        targets, recast = texts(stored["targets"]), texts(stored["recast"])
        return cls(text, targets, terms, bool(stored["intercept"]), recast, endog, instruments)


class Factor(NamedTuple):
    name: str  # as formulaic prints it, without any C()
    expression: str | None  # None for a column
    is_category: bool  # it is in C()
    span: Span

    @property
    def columns(self) -> tuple[str, ...]:
        return parse(self.expression).columns if self.expression else (self.name,)


Side = tuple[tuple[Factor, ...], ...]  # terms, those of fewer factors first


class Written(NamedTuple):
    """A formula before its names are looked up."""

    text: str
    targets: tuple[Factor, ...]
    sides: tuple[Side, Side, Side]  # as `Formula` has them
    intercept: bool
    has_dot: bool
    absorbed: Side = ()  # after its |

    @property
    def factors(self) -> list[Factor]:
        return [*self.targets, *(own for side in self.sides for term in side for own in term)]

    @property
    def absorbed_factors(self) -> list[Factor]:
        return [own for term in self.absorbed for own in term]

    def named(self, names: Mapping[Factor, str]) -> Formula:
        def terms_of(side: Side) -> tuple[Term, ...]:
            terms = distinct(tuple(dict.fromkeys(names[own] for own in term)) for term in side)
            return tuple(sorted(terms, key=len))

        terms, endog, instruments = map(terms_of, self.sides)
        targets = tuple(names[factor] for factor in self.targets)
        return Formula(self.text, targets, terms, self.intercept, (), endog, instruments)


def parse_formula(
    text: str, columns: Sequence[str] = (), vectors: Vectors | None = None
) -> Written:
    """A point stands for the `columns` that no target uses, and a vector for the sum of its own."""
    require_short(text, "formula")
    text = re.sub(r"\s", " ", text.strip())
    with formulaic_parser() as library:
        return _Parser(text, library, vectors or {}).written(columns)


class _Parser:
    """formulaic is given a plain name for each factor, and does the algebra of those names."""

    def __init__(self, text: str, library: Any, vectors: Vectors) -> None:
        self._vectors = vectors
        self._text = text
        self._library = library
        # A bracket within quotes must not end a factor.
        self._masked = QUOTED_NAME.sub(lambda own: "_" * len(own[0]), text)
        self._factors: dict[str, Factor] = {}  # by the name that stands for each
        self._stand_ins: dict[tuple[str, bool, bool], str] = {}
        self._spans: list[Span] = []  # in the text, of each character that formulaic is given

    def written(self, columns: Sequence[str]) -> Written:
        with self._reported():
            tokens = list(self._library.algos.tokenize(self._masked))
        line = ""
        spans = []
        for token in tokens:
            word, span = self._word(token)
            line += f"{word} "
            spans += [span] * (len(word) + 1)
        self._spans = spans
        line, absorbed = self._without_effects(line)
        line, endog, instruments = self._without_brackets(line)
        if line.count("~") != 1:
            advice = "as in 'price ~ area + rooms'. In a shell, put the formula in quotes."
            raise mistake(self._text, (0, len(self._text)), f"A formula has one ~, {advice}")
        left, right = line.split("~")
        targets = self._terms(left, False, ()) if left.strip() else []
        if any(len(term) != 1 for term in targets) or {".", "-"} & {*left.split()}:
            raise mistake(
                self._text, spans[0], "A target is a column, or arithmetic in I(), as in I(a - b)."
            )
        placed = (own for term in (*targets, *endog, *instruments, *absorbed) for own in term)
        taken = {name for factor in placed for name in (factor.name, *factor.columns)}
        has_dot = "." in right.split()
        place = spans[len(left) + right.find(".") + 1] if has_dot else (0, 0)
        others = [name for name in columns if name not in taken] if has_dot else []
        rest = [self._stand_in(Factor(name, None, False, place)) for name in others]
        if not right.strip():
            raise mistake(self._text, spans[-1], "The formula has nothing after its ~.")
        terms = self._terms(f"{' ' * len(left)}~{right}", True, rest)
        if endog:
            held = self._factors[_HELD]
            if [term for term in terms if held in term] != [(held,)]:
                raise mistake(self._text, held.span, _BRACKETS)
            terms.remove((held,))
        sides = _side(terms), _side(endog), _side(instruments)
        named = tuple(own for (own,) in targets)
        return Written(self._text, named, sides, () in terms, has_dot, absorbed)

    def _without_effects(self, line: str) -> tuple[str, Side]:
        """`a:b` and `a^b` both stand for the combinations of two columns' levels."""
        model, bar, effects = line.partition("|")
        if not bar:
            return line, ()
        found: Side = ()
        if re.fullmatch(r"( +factor\d+ +[+:^])* +factor\d+ ", effects):
            found = _side(
                self._terms(" " * (len(model) + 1) + effects.replace("^", ":"), False, ())
            )
        if not found or "~" not in model:
            span = self._spans[len(model)][0], len(self._text)
            raise mistake(self._text, span, f"{_EFFECTS} {_BRACKETS}")
        return model, tuple(
            tuple(own._replace(is_category=False) for own in term) for term in found
        )

    def _without_brackets(self, line: str) -> tuple[str, Side, Side]:
        """Take the endogenous terms and their instruments out, and move no other word."""
        first = re.search(r"[][]", line)
        if not first:
            return line, (), ()
        found = re.fullmatch(r"([^][]*~[^][]*)\[([^][~.]*)~([^][~.]*)\]([^][]*)", line)
        if not (found and found[2].strip() and found[3].strip()):
            raise mistake(self._text, self._spans[first.start()], _BRACKETS)
        span = self._spans[found.end(1)][0], self._spans[found.end(3)][1]
        sides = [_side(self._terms(" " * found.start(k) + found[k], False, ())) for k in (2, 3)]
        if not all(sides):
            raise mistake(self._text, span, _BRACKETS)
        self._factors[_HELD] = Factor(_HELD, "", False, span)
        return found[1] + _HELD.ljust(found.start(4) - found.end(1)) + found[4], sides[0], sides[1]

    def _word(self, token: Any) -> tuple[str, Span]:
        kind = token.kind.value if token.kind else ""
        start = token.source_start
        span = start, token.source_end + 1
        if kind == "python" or (kind == "name" and token.token != "."):
            start = self._masked.index(token.token, start)
            span = start, start + len(token.token)
            factor = self._factor(span, kind == "python")
            if factor.expression is None and (names := self._vectors.get(factor.name)):
                return _sum_of([self._stand_in(factor._replace(name=own)) for own in names]), span
            return self._stand_in(factor), span
        return f"%{token.token}%" if token.token.isalpha() else token.token, span

    def _stand_in(self, factor: Factor) -> str:
        key = factor.name, factor.expression is None, factor.is_category
        name = self._stand_ins.setdefault(key, f"factor{len(self._stand_ins)}")
        self._factors.setdefault(name, factor)
        return name

    def _factor(self, span: Span, is_computed: bool) -> Factor:
        text = self._text[slice(*span)].strip()
        if not is_computed:
            if text[0] in "'\"":
                raise mistake(self._text, span, "Put backticks around a name, not quotes.")
            return Factor(text.strip("`"), None, False, span)
        is_category = text.startswith("C(")
        text = text[2:-1].strip() if is_category else text
        expression = text[2:-1] if text.startswith("I(") else text
        try:
            root = parse(expression).root
        except UsageError as error:
            if is_category and "," in text and "cannot hold" in str(error):
                cause = "C takes one column. Choose the level to leave out with `reference`."
                raise mistake(self._text, span, cause) from None
            raise
        if root.operation == "column" and expression == text:
            return Factor(root.value, None, is_category, span)
        return Factor(_printed(text), expression.strip(), is_category, span)

    def _terms(self, line: str, intercept: bool, rest: Sequence[str]) -> list[tuple[Factor, ...]]:
        """The intercept is the term of no factors."""
        parser = self._library.DefaultFormulaParser(include_intercept=intercept)
        context = {"__formulaic_variables_available__": rest}
        with self._reported():
            if _products(parser.get_ast(line), len(rest)) > _MOST_PRODUCTS:
                raise self._too_many()
            found = parser.get_terms(line, context=context).root
        if len(found) > MAX_COLUMNS:
            raise self._too_many()
        terms = []
        for term in found:
            for own in term.factors:
                if own.expr not in self._factors and own.expr != "1":
                    cause = "Write arithmetic in I(), as in I(2 * x)."
                    raise mistake(self._text, self._spans[own.token.source_start], cause)
            terms.append(tuple(self._factors[own.expr] for own in term.factors if own.expr != "1"))
        require_few_factors(terms)
        return terms

    def _too_many(self) -> UsageError:
        return UsageError(f"The formula has too many terms. The limit is {MAX_COLUMNS:,} columns.")

    @contextlib.contextmanager
    def _reported(self) -> Iterator[None]:
        """formulaic reports a bad formula by exceptions of many classes."""
        try:
            yield
        except UsageError:
            raise
        except Exception as error:
            said, _, shown = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).partition("\n\n")
            span = 0, len(self._text)
            if marked := re.match("(.*)⧛(.*)⧚", shown):
                start, last = len(marked[1]), len(marked[1] + marked[2]) - 1
                span = (
                    (self._spans[start][0], self._spans[last][1]) if self._spans else (start, last)
                )
            said = re.sub(r"factor\d+", lambda own: self._factors[own[0]].name, said)
            said = said.replace("`", "'").partition(" (tip")[0].rstrip(".")
            if not type(error).__module__.startswith("formulaic"):
                said = "an operator lacks its terms"
            raise mistake(self._text, span, f"The formula cannot be read: {said}.") from None


def _side(terms: Sequence[tuple[Factor, ...]]) -> Side:
    return tuple(sorted(filter(None, terms), key=len))


def _sum_of(words: Sequence[str]) -> str:
    """Halves are bracketed, as formulaic copies the terms so far at each `+` of a chain."""
    half = len(words) // 2
    return f"( {_sum_of(words[:half])} + {_sum_of(words[half:])} )" if half else words[0]


def _products(root: Any, columns: int) -> float:
    """Bound the terms of any step from above, as a chain of `*` doubles them at each factor."""
    nodes = [root]
    for node in nodes:  # which grows, so that each node comes before its arguments
        nodes += getattr(node, "args", ())
    counts: dict[int, float] = {}
    for node in reversed(nodes):
        symbol = getattr(getattr(node, "operator", None), "symbol", "")
        own = [counts[id(argument)] for argument in getattr(node, "args", ())]
        count = max(columns, 1) if symbol == "." else sum(own) or 1
        if symbol in ("*", ":"):
            count = own[0] * own[1] + (sum(own) if symbol == "*" else 0)
        elif symbol in ("**", "^"):
            power = str(getattr(node.args[1], "token", ""))
            if not (power.isdecimal() and 0 < int(power[:9]) <= MAX_FACTORS):
                raise UsageError(f"In a formula, a power is a whole number up to {MAX_FACTORS}.")
            if not hasattr(node.args[0], "args"):
                raise UsageError("In a formula, ** crosses terms. For a power, write I(x**2).")
            count = own[0] ** int(power)
        counts[id(node)] = min(count, 2.0 * _MOST_PRODUCTS)
    return max(counts.values())


def _printed(text: str) -> str:
    """Space an expression as formulaic does, which is as Python does."""
    names: dict[str, str] = {}

    def hidden(found: re.Match[str]) -> str:
        if found["name"] is None:
            return found[0]
        names[key := f"_quoted{len(names)}_"] = quoted(found["name"])
        return key

    printed = ast.unparse(ast.parse(QUOTED_NAME.sub(hidden, text), mode="eval"))
    return re.sub(r"_quoted\d+_", lambda own: names.get(own[0], own[0]), printed)
