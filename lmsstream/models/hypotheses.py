"""Reading a linear hypothesis, such as `a = b, 2 * c = 1`. It is parsed, and never run.

A coefficient is written as the table names it, with its brackets, colons and equals signs. So the
longest name at each place is taken first, and Python's parser is given only what is left.
"""

import ast
import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.errors import UsageError, unknown
from lmsstream.models.results import INTERCEPT, Regression
from lmsstream.models.settings import Settings
from lmsstream.table.columns import element_names
from lmsstream.table.expressions.syntax import mistake, require_short
from lmsstream.table.spec import Spec
from lmsstream.table.terms import Terms, quadratic_names

Places = tuple[int, ...]  # among the estimates: one, several for a whole, or none for a reference
_INTERCEPTS = ("intercept", "Intercept", INTERCEPT)
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.])")
_WORD = re.compile(r"`[^`]*`?|[^\s,+*/=-]+(?:=[^\s,+*/=]+)?")
_FORM = "A hypothesis is linear in the coefficients, as in 'a = b' or 'a + 2 * b = 1, c = 0'."


def restrictions(text: str, result: Regression) -> Floats:
    """Give rows (any, 2 + k). Each one's product with [intercept, slopes, 1] is held to be zero."""
    return _read(text, _names(result), result.design.levels, len(result.terms))


def require_readable(text: str, spec: Spec, features: Sequence[str], settings: Settings) -> None:
    """Refuse a slip before a source is read. One that names a level must wait for the levels."""
    if any(f"{name}=" in text or f"({name})=" in text for name in spec.categorical):
        return
    terms = (*(quadratic_names(features) if settings.poly == 2 else features), *spec.vectors)
    names: dict[str, Places] = dict.fromkeys(_INTERCEPTS * (not settings.fixed_effects), (0,))
    for place, term in enumerate(terms, 1):
        names |= dict.fromkeys(_spellings(spec.terms, term), (place,))
    _read(text, names, spec.categorical, len(terms))


def _read(text: str, names: Mapping[str, Places], categories: Collection[str], k: int) -> Floats:
    require_short(text, "hypothesis")
    meanings: list[Places] = []
    words = list(_words(text, names, categories, meanings))
    reader = _Reader(meanings, 2 + k)
    rows = []
    try:
        with np.errstate(all="raise"):
            for clause in " ".join(words).split(","):
                sides = [ast.parse(side.strip(), mode="eval").body for side in clause.split("=")]
                sides += [ast.Constant(0)] * (len(sides) == 1)
                for left, right in itertools.pairwise(sides):
                    rows.append(reader.value(ast.BinOp(left, ast.Sub(), right)))
    except (SyntaxError, ValueError, ArithmeticError, RecursionError, MemoryError):
        raise mistake(text, (0, len(text)), _FORM) from None
    if not all(own[:, :-1].any() and np.isfinite(own).all() for own in rows):
        cause = (
            "This restricts no coefficient. A reference level has none, and a name that is a "
            "number goes in backticks."
        )
        raise mistake(text, (0, len(text)), cause)
    return np.vstack(rows)


def _names(result: Regression) -> dict[str, Places]:
    design = result.design
    terms = Terms((), design.levels, design.expressions.interactions)
    places = {name: j for j, name in enumerate(result.terms, 1)}
    wholes: dict[str, list[int]] = {}
    names: dict[str, Places] = {}
    for name, (term, *_) in design.indicators.items():
        wholes.setdefault(term, []).append(places[name])
    for name, length in design.vectors.items():
        wholes[name] = [places[own] for own in element_names(name, length) if own in places]
    for term, own in filter(lambda item: item[1], wholes.items()):
        names |= dict.fromkeys(_spellings(terms, term), tuple(own))
        if term in design.levels and len(own) + 1 == len(design.levels[term]):
            for level in design.levels[term]:  # all but the reference are given their places below
                names |= dict.fromkeys(_spellings(terms, term, [level]), ())
    for name, place in places.items():
        term, *levels = design.indicators.get(name, (name,))
        names |= dict.fromkeys(_spellings(terms, term, levels), (place,))
    if result.has_one_intercept:
        names |= dict.fromkeys(_INTERCEPTS, (0,))
    return names | {name: (place,) for name, place in places.items()}


def _spellings(terms: Terms, term: str, levels: Sequence[str] = ()) -> Iterator[str]:
    """Yield the ways to write a term, or its column for those levels. The table's own is last."""
    level_of = dict(zip(terms.categories(term), levels, strict=False))
    for factors, form in itertools.product(
        (terms.factors(term)[::-1], terms.factors(term)), ("C({})", "{}")
    ):
        yield ":".join(
            (form.format(name) if name in terms.categorical else name)
            + (f"={level_of[name]}" if name in level_of else "")
            for name in factors
        )


def _words(
    text: str, names: Mapping[str, Places], categories: Collection[str], meanings: list[Places]
) -> Iterator[str]:
    """Yield numbers and signs, and for each name `n0`, `n1`, ..., whose meanings are appended."""
    packed = "".join(text.split())
    present = (name for name in names if "".join(name.split()) in packed)
    ends = tuple(f":{own}" for name in categories for own in (name, f"C({name})"))
    patterns = {name: _pattern(name, f":{name}".endswith(ends)) for name in present}
    place = 0
    while place < len(text):
        matches = ((own.match(text, place), name) for name, own in patterns.items())
        end, name = max(((found.end(), name) for found, name in matches if found), default=(0, ""))
        number = _NUMBER.match(text, place)
        if number and number.end() >= end:
            word, end = repr(float(number[0])), number.end()
        elif end:
            word = f"n{len(meanings)}"
            meanings.append(names[name])
        elif text[place].isspace() or text[place] in "+-*/(),=":
            word, end = text[place].strip(), place + 1 + text.startswith("==", place)
        else:
            raise _unknown(text, place, names)
        yield word
        place = end


def _unknown(text: str, place: int, names: Mapping[str, Places]) -> UsageError:
    found = _WORD.match(text, place)
    assert found
    word = found[0].strip("`")
    while word.count(")") > word.count("(") and word.endswith(")"):
        word = word[:-1]
    plain = {own: name for name, own in names.items() if own}  # the last spelling of each
    return mistake(
        text, found.span(), unknown("coefficient", word, map(plain.__getitem__, sorted(plain)))
    )


def _pattern(name: str, is_category: bool) -> re.Pattern[str]:
    """A call such as `I(a ** 2)` may be spaced in any way. Other names are as they are."""
    is_call = re.fullmatch(r"\w+\(.*\)", name) and not re.search("(?<![=!<>])=(?!=)", name)
    pieces = re.findall(r"[\w.]+|\S", name) if is_call else [name]
    spelt = r"\s*".join(map(re.escape, pieces))
    # `g=9` names a level, even one that the model lacks, and never sets all of `g` to 9.
    level = r"|=[^\s=]" if is_category else ""
    return re.compile(rf"`{re.escape(name)}`|{spelt}(?![\w.:(]{level})")


class _Reader:
    """A value is rows (any, 2 + k): one for a coefficient or a number, and several for a whole."""

    def __init__(self, meanings: list[Places], width: int) -> None:
        self._meanings = meanings
        self._width = width

    def value(self, node: ast.expr) -> Floats:
        match node:
            case ast.Constant(float() | int() as number):
                return number * np.eye(1, self._width, self._width - 1)
            case ast.Name(name):
                places = self._meanings[int(name[1:])]
                rows = np.zeros((len(places) or 1, self._width))
                rows[range(len(places)), places] = 1.0
                return rows
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, inner):
                return self.value(inner) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left, sign, right):
                return _combined(self.value(left), sign, self.value(right))
        raise ValueError


def _combined(left: Floats, sign: ast.operator, right: Floats) -> Floats:
    is_number = [not own[:, :-1].any() for own in (left, right)]
    if isinstance(sign, ast.Add | ast.Sub) and 1 in (len(left), len(right)):
        return left + right if isinstance(sign, ast.Add) else left - right
    if isinstance(sign, ast.Mult) and any(is_number):
        return left[0, -1] * right if is_number[0] else left * right[0, -1]
    if isinstance(sign, ast.Div) and is_number[1]:
        return left / right[0, -1]
    raise ValueError
