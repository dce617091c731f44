"""Lines that several commands print about a coreset."""

from collections.abc import Iterator, Mapping
from typing import Any

_UNITS_APPLIED = {"%": "%, divided by 100", "‰": "‰, divided by 1,000"}


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def some(items: list[str], most: int = 30) -> str:
    return ", ".join(items[:most]) + (
        f" and {len(items) - most:,} more" if len(items) > most else ""
    )


def left_out(report: Mapping[str, Any]) -> Iterator[str]:
    if report["left_out"]:
        yield "Left out: " + some([f"{name} ({why})" for name, why in report["left_out"].items()])
    if report["units"]:
        units = [
            f"{name} ({_UNITS_APPLIED.get(unit, unit)})" for name, unit in report["units"].items()
        ]
        yield "Units dropped: " + ", ".join(units)


def coreset_lines(path: str, report: Mapping[str, Any]) -> Iterator[str]:
    kept = plural(report["n_kept"], "made-up row" if report["method"] == "sketch" else "row")
    facts = [plural(len(report["columns"]), "column")]
    facts += [plural(report["folds"], "fold")] * bool(report["folds"])
    facts += [f"{plural(report['n_groups'], 'group')} by {report['by']}"] * bool(report["by"])
    facts += ["degree 4"] * (report["degree"] == 4) + ["a sketch"] * (report["method"] == "sketch")
    yield f"{path}: {kept} for {report['n_rows']:,} ({', '.join(facts)})"
    yield f"Columns: {some(report['columns'])}"
    yield from left_out(report)
    if gaps := report["missing_by_column"]:
        counts = some(
            [f"{name} {gaps[name]:,}" for name in sorted(gaps, key=lambda name: -gaps[name])]
        )
        yield (
            f"Dropped: {plural(report['n_dropped'] - report['n_zero_weight'], 'incomplete row')}. "
            f"Missing: {counts}"
        )
    if report["n_zero_weight"]:
        yield f"Dropped: {plural(report['n_zero_weight'], 'row')} of weight zero"
