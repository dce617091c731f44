"""Judging the columns of a typed file by a few samples of its rows."""

from collections.abc import Callable, Iterable, Iterator

from lmsstream.table.chunks import Chunk, Column, is_blank, judge_chunk
from lmsstream.table.columns import Kind, Kinds, Vectors, with_saved_index
from lmsstream.table.options import Options
from lmsstream.table.spelling import Spelling
from lmsstream.table.vectors import length_of, with_elements

PROBES = 8
SAMPLED = (Kind.NUMBER, Kind.TEXT, Kind.VECTOR)  # the kinds that a file's types leave open


def spread(count: int, most: int = PROBES) -> list[int]:
    """Choose up to so many of the numbers below `count`, the first and the last among them."""
    return sorted({step * (count - 1) // (most - 1) for step in range(most)}) if count else []


def judge_samples(
    declared: Kinds,
    samples: Iterator[Chunk],
    options: Options,
    cells: Callable[[str], Iterable[Column]] = lambda name: (),
) -> tuple[Kinds, dict[str, Spelling], Vectors]:
    """Text may spell numbers, a column may be empty, and a list has a length.

    Samples are read while any of that is open. So are all the `cells` of a list that is named.
    """
    kinds: dict[str, Kind] = dict(declared)
    spellings: dict[str, Spelling] = {}
    blank = {name for name, kind in declared.items() if kind in (Kind.NUMBER, Kind.TEXT)}
    lengths: dict[str, int | None] = {name: None for name in kinds if kinds[name] == Kind.VECTOR}
    for sample in samples:
        judged, spelled = judge_chunk(sample, options.spec.na_values, options.decimal)
        columns = sample.columns
        lengths |= {name: length_of(columns[name]) for name in lengths if lengths[name] is None}
        for name in list(blank):
            if judged[name] != Kind.EMPTY and not is_blank(columns[name]):
                blank.remove(name)
                if declared[name] == Kind.TEXT and name in spelled:
                    kinds[name], spellings[name] = judged[name], spelled[name]
        if not blank and None not in lengths.values():
            break
    if any(kind == Kind.NUMBER and name not in blank for name, kind in kinds.items()):
        kinds |= dict.fromkeys(blank, Kind.EMPTY)
    for name in options.wanted.names.intersection(lengths):
        if lengths[name] is None:
            lengths[name] = next(filter(None, map(length_of, cells(name))), None)
    found, vectors = with_elements(with_saved_index(kinds), lengths)
    return found, spellings, vectors
