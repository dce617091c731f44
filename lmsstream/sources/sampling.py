"""Judging the columns of a typed file by a few samples of its rows."""

from collections.abc import Iterator

from lmsstream.table.chunks import Chunk, is_blank, judge_chunk
from lmsstream.table.columns import Kind, Kinds, with_saved_index
from lmsstream.table.options import Options
from lmsstream.table.spelling import Spelling

PROBES = 8


def spread(count: int) -> list[int]:
    """Choose up to `PROBES` of the numbers below `count`, the first and the last among them."""
    return sorted({step * (count - 1) // (PROBES - 1) for step in range(PROBES)}) if count else []


def judge_samples(
    declared: Kinds, samples: Iterator[Chunk], options: Options
) -> tuple[Kinds, dict[str, Spelling]]:
    """Text may spell numbers, and a column may be empty. Samples are read while that is open."""
    kinds: dict[str, Kind] = dict(declared)
    spellings: dict[str, Spelling] = {}
    blank = {name for name, kind in declared.items() if kind in (Kind.NUMBER, Kind.TEXT)}
    for sample in samples:
        judged, spelled = judge_chunk(sample, options.spec.na_values, options.decimal)
        columns = sample.columns
        for name in list(blank):
            if judged[name] != Kind.EMPTY and not is_blank(columns[name]):
                blank.remove(name)
                if declared[name] == Kind.TEXT and name in spelled:
                    kinds[name], spellings[name] = judged[name], spelled[name]
        if not blank:
            break
    if any(kind == Kind.NUMBER and name not in blank for name, kind in kinds.items()):
        kinds |= dict.fromkeys(blank, Kind.EMPTY)
    return with_saved_index(kinds), spellings
