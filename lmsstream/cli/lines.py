"""The lines that the commands print about a coreset or a source, from their JSON objects."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from lmsstream.errors import plural
from lmsstream.report.display import (
    absorbed_lines,
    columns,
    expression_lines,
    figure,
    forgetting_lines,
)
from lmsstream.table.columns import Kind

Facts = Mapping[str, Any]
_UNITS_APPLIED = {"%": "%, divided by 100", "‰": "‰, divided by 1,000"}
_MOST_SOURCES = 10
_MOST_SCORES = 30


def _some(items: list[str], most: int = 30) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def _kept(facts: Facts, count: int) -> str:
    return plural(count, "made-up row" if facts["method"] == "sketch" else "row")


def _left_out(facts: Facts) -> Iterator[str]:
    if facts["formula"]:
        yield f"Formula: {facts['formula']}"
    yield from expression_lines(facts["derive"], facts["where"], facts.get("n_filtered"))
    yield from forgetting_lines(facts["forgetting"] or {})
    if facts["left_out"]:
        yield "Left out: " + _some([f"{name} ({why})" for name, why in facts["left_out"].items()])
    if vectors := [name for name, why in facts["left_out"].items() if why == Kind.VECTOR]:
        others = facts["columns"]
        others = others if len(others) <= 8 and not set("=,") & set("".join(others)) else ["..."]
        names = shlex.quote(",".join([vectors[0], *others]))
        yield f"To read a vector, name it with the other columns: --columns {names}"
    if facts["units"]:
        units = (f"{name} ({_UNITS_APPLIED.get(own, own)})" for name, own in facts["units"].items())
        yield "Units dropped: " + ", ".join(units)


def coreset_lines(path: str, facts: Facts, names_columns: bool = True) -> Iterator[str]:
    shown = {
        plural(len(facts["columns"]), "column"): True,
        plural(facts["folds"], "fold"): facts["folds"],
        f"{plural(facts['n_groups'], 'group')} by {facts['by']}": facts["by"],
        f"counted by {facts['freq_weights']}": facts["freq_weights"],
        "degree 4": facts["degree"] == 4,
        "a sketch": facts["method"] == "sketch",
    }
    details = ", ".join(text for text, applies in shown.items() if applies)
    yield f"{path}: {_kept(facts, facts['n_kept'])} for {facts['n_rows']:,} ({details})"
    if names_columns:
        yield f"Columns: {_some(facts['columns'])}"
    yield from _left_out(facts)
    if facts["absorb"]:
        yield from absorbed_lines(facts)
        if facts["explained"]:
            yield f"Kept as zeros, as the effects explain each wholly: {_some(facts['explained'])}"
    if gaps := facts["missing_by_column"]:
        counts = [f"{name} {gaps[name]:,}" for name in sorted(gaps, key=lambda name: -gaps[name])]
        others = facts["n_zero_weight"] + facts.get("n_singletons", 0)
        rows = plural(facts["n_dropped"] - others, "incomplete row")
        if facts["n_incomplete_kept"]:
            yield f"Set apart: {rows}. Missing: {_some(counts)}"
            patterns = plural(facts["n_patterns"], "pattern")
            yield (
                f"{facts['n_incomplete_kept']:,} of them are kept, in {patterns} of gaps, for "
                "models without the missing columns."
            )
        else:
            yield f"Dropped: {rows}. Missing: {_some(counts)}"
    if facts["n_zero_weight"]:
        yield f"Dropped: {plural(facts['n_zero_weight'], 'row')} of weight zero"


def moment_lines(path: str, facts: Facts) -> Iterator[str]:
    yield from coreset_lines(path, facts, names_columns=False)
    cuts = "".join(f"; cut at {plural(rows, 'row')}" for rows in facts["max_rows"][:5])
    names = facts["sources"]
    last = f", up to {names[-1]}" if len(names) > 5 else ""
    yield f"From: {_some(names, 5)}{last}{cuts}"
    yield ""
    if facts["absorb"]:
        yield "Less their effects:"
    keys = [key for key in ("mean", "std", "skewness", "excess_kurtosis") if key in facts]
    rows = ((name, *(figure(facts[key][name], 8) for key in keys)) for name in facts["mean"])
    yield from columns([("column", *(key.replace("_", " ") for key in keys)), *rows])


def score_lines(facts: Facts) -> Iterator[str]:
    keys = {"n_rows": "rows", "accuracy": "accuracy", "mse": "MSE", "rmse": "RMSE", "r2": "R²"}
    keys["mean_deviance"] = "mean deviance"
    keys = {key: heading for key, heading in keys.items() if key in facts}
    members = {**facts.get("targets", {}), **facts.get("groups", {})}
    named = [("all", facts), *list(members.items())[:_MOST_SCORES]]
    rows = [
        (name, f"{own['n_rows']:,}", *(figure(own[key], 8) for key in list(keys)[1:]))
        for name, own in named
    ]
    yield from columns([("", *keys.values()), *rows])
    if len(members) > _MOST_SCORES:
        yield f"The JSON has {len(members) - _MOST_SCORES:,} more."
    if "weights" in facts:
        yield f"Weighted by {facts['weights']}"
    yield from forgetting_lines(facts.get("forgetting", {}))
    yield from expression_lines({}, facts.get("where"), facts.get("n_filtered"))
    if facts["n_dropped"]:
        yield f"Dropped: {plural(facts['n_dropped'], 'row')} with a gap, no weight or no model"


def source_lines(facts: Facts) -> Iterator[str]:
    from lmsstream.pipeline.memory import format_size

    sources = facts["sources"]
    yield from (f"{source['name']}: {source['layout']}" for source in sources[:_MOST_SOURCES])
    if len(sources) > _MOST_SOURCES:
        yield f"and {len(sources) - _MOST_SOURCES:,} more"
    about = "" if facts["n_rows_is_exact"] else "about "
    rows = facts["n_rows"]
    yield "Rows: unknown until read" if rows is None else f"Rows: {about}{rows:,}"
    yield f"Columns: {_some(facts['columns'], 200)}"
    yield from _left_out(facts)
    size = f"{_kept(facts, facts['coreset_rows'])}, {format_size(facts['coreset_bytes'])}"
    each = f", for each value of {facts['by']}" if facts["by"] else ""
    more = "; more with the levels of its categories" if facts["categorical"] else ""
    steps = f"; as much again for each of {count:,} steps" if (count := facts["n_steps"]) else ""
    yield f"Coreset: at most {size}{each}{more}{steps}"
    workers = plural(facts["workers"], "worker")
    levels = ", and more as the levels appear" if facts["absorb"] else ""
    levels = ", and more as the steps fill" if facts["forgetting"] else levels
    if facts["absorb"]:
        yield f"Absorbed, in two passes: {_some(facts['absorb'])}"
    yield f"Memory: at most {format_size(facts['memory_bytes'])} with {workers}{levels}"
