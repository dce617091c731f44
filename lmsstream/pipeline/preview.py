"""What `compress` would do, known before it reads any rows."""

import logging
from typing import Any

from lmsstream.kernel.sizes import kept_size, row_numbers
from lmsstream.pipeline.absorption import workload_of
from lmsstream.pipeline.executors import Executor
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.memory import Workload
from lmsstream.table.limits import AUTO_ROWS_COLUMNS, AUTO_ROWS_PARTS
from lmsstream.table.options import Options


def say_sketch(width: int, parts: int) -> None:
    if parts > AUTO_ROWS_PARTS and width <= AUTO_ROWS_COLUMNS:
        cause, limit = f"{AUTO_ROWS_PARTS:,} groups, each fold of each counted", ", more slowly"
    else:
        cause = f"{AUTO_ROWS_COLUMNS} columns, indicators included"
        limit = " for up to 100 columns and a target"
    logging.getLogger("lmsstream").warning(
        f"With more than {cause}, the result is a sketch: made-up rows with the same fits. "
        f"`method='rows'` keeps real rows{limit}."
    )


def preview(
    source: Any, workers: int | None = None, memory: str | int | None = None, **given: Any
) -> dict[str, Any]:
    """Give the JSON object that `info` prints, from the start of each source."""
    inputs = Inputs.open(source, Options.of(given))
    spec = inputs.spec
    work = workload_of(inputs) if spec.absorb else Workload.of(inputs, inputs.leaves)
    executor = Executor(workers, memory)
    executor.limit_to(work)
    method = spec.method_for(work.width)
    if spec.method == "auto" and method == "sketch":
        say_sketch(work.width, work.parts)
    rows = inputs.estimated_rows()
    each = kept_size(work.width, spec.degree, method == "sketch")
    size = work.parts * each if rows is None else min(work.parts * each, rows)
    return {
        "sources": [{"name": source.name, "layout": source.layout} for source in inputs.sources],
        "columns": list(spec.columns),
        "categorical": list(spec.categorical),
        **spec.stated(),
        "forgetting": spec.forgetting and spec.forgetting.stated(),
        "left_out": dict(spec.left_out),
        "n_rows": rows,
        "n_rows_is_exact": inputs.is_counted,
        "units": {name: unit for name, unit in spec.units.items() if unit},
        "method": method,
        "degree": spec.degree,
        "by": spec.by or spec.fold_by,
        "coreset_rows": size,
        "coreset_bytes": 8 * size * row_numbers(work.width),
        "n_steps": spec.forgetting and spec.forgetting.n_steps,
        "workers": executor.workers,
        "memory_bytes": work.peak_bytes(executor.workers),
    }
