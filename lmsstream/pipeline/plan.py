"""What a run will do, known before it reads any rows."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lmsstream.coreset.recipe import Recipe
from lmsstream.kernel.sizes import coreset_size
from lmsstream.pipeline.executors import Executor
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.memory import Workload, project
from lmsstream.table.limits import AUTO_ROWS_COLUMNS
from lmsstream.table.options import Options


@dataclass(frozen=True)
class Plan:
    inputs: Inputs
    recipe: Recipe
    work: Workload

    @classmethod
    def of(cls, inputs: Inputs, recipe: Recipe, earlier_rows: int = 0) -> "Plan":
        """`earlier_rows` are those of a coreset that is appended to."""
        schema, leaf_rows, rows = inputs.schema, recipe.leaf_rows, inputs.estimated_rows()
        work = Workload(
            width=len(schema.columns),
            leaf_rows=leaf_rows if rows is None else min(leaf_rows, 2 * rows + 1),
            reading_bytes=max(source.reading_bytes(schema, leaf_rows) for source in inputs.sources),
            method=recipe.method,
            degree=recipe.degree,
            parts=recipe.folds or 1,
            leaves=Workload.leaves if rows is None else 2 * rows // leaf_rows + len(inputs.sources),
            in_place=_is_in_place(inputs, recipe),
            screened=bool(schema.labels or schema.weights or schema.na_values or recipe.folds),
            rows=Workload.rows if rows is None else rows if inputs.is_counted else 2 * rows + 1,
        )
        leaves = work.leaves + -(-earlier_rows // work.leaf_rows)
        return cls(
            inputs, recipe, dataclasses.replace(work, rows=work.rows + earlier_rows, leaves=leaves)
        )

    @property
    def growth(self) -> Callable[[int, int], Workload]:
        """The workload for a width and a count of parts. It pickles without the sources."""
        return functools.partial(_grown, self.work, self.recipe)


def _grown(work: Workload, recipe: Recipe, width: int, parts: int) -> Workload:
    work = dataclasses.replace(work, parts=max(work.parts, parts))
    if width <= work.width:
        return work
    rows = min(work.leaf_rows, recipe.rows_per_leaf(width))
    return dataclasses.replace(
        work,
        width=width,
        method=recipe.for_width(width).method,
        leaf_rows=rows,
        leaves=work.leaves * -(-work.leaf_rows // rows),
        in_place=False,
        reading_bytes=work.reading_bytes + (8 * work.width + 96) * work.leaf_rows,  # unexpanded
    )


def _is_in_place(inputs: Inputs, recipe: Recipe) -> bool:
    return recipe.degree == 2 and not recipe.folds and inputs.sources[0].lies_ready(inputs.schema)


def choose_recipe(inputs: Inputs, options: Options) -> Recipe:
    recipe = Recipe.of(inputs.schema, options)
    source = inputs.sources[0]
    if (source.in_memory and options.by) or _is_in_place(inputs, recipe):
        recipe = dataclasses.replace(recipe, long_leaves=True)
    return recipe


def say_sketch() -> None:
    logging.getLogger("lmsstream").warning(
        "With more than %d columns, indicators included, the result is a sketch: made-up rows with "
        "the same fits. --method rows keeps real rows for up to 100 columns and a target.",
        AUTO_ROWS_COLUMNS,
    )


def preview(
    source: Any, workers: int | None = None, memory: str | int | None = None, **given: Any
) -> dict[str, Any]:
    """What `compress` would do, from the start of each source."""
    options = Options.of(given)
    inputs = Inputs.open(source, options)
    plan, executor = Plan.of(inputs, choose_recipe(inputs, options)), Executor(workers, memory)
    executor.fit(plan.growth)
    if plan.recipe.auto and plan.recipe.method == "sketch":
        say_sketch()
    work, rows = plan.work, inputs.estimated_rows()
    size = work.parts * (
        work.width + 1 if work.method == "sketch" else coreset_size(work.width, work.degree)
    )
    size = size if rows is None else min(size, rows)
    return {
        "sources": [{"name": source.name, "layout": source.layout} for source in inputs.sources],
        "columns": list(inputs.schema.columns),
        "categorical": list(inputs.schema.categorical),
        "left_out": dict(inputs.schema.left_out),
        "n_rows": rows,
        "n_rows_is_exact": inputs.is_counted,
        "units": {name: unit for name, unit in inputs.schema.units.items() if unit},
        "method": work.method,
        "degree": work.degree,
        "by": inputs.schema.by or inputs.schema.fold_by,
        "coreset_rows": size,
        "coreset_bytes": 8 * size * (work.width + 2),
        "workers": executor.workers,
        "memory_bytes": project(work, executor.workers),
    }
