"""What a run will do, known before it reads any rows."""

import dataclasses
import logging
from dataclasses import dataclass
from typing import Any

from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.summary import Summary
from lmsstream.coreset.tree import Tree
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
    def of(cls, inputs: Inputs, recipe: Recipe) -> "Plan":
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
        )
        return cls(inputs, recipe, work)

    def grown(self, tree: Tree[Summary]) -> Workload:
        """Groups and levels show themselves only as the rows are read."""
        width = max([self.work.width, *(len(node.columns) for node in tree.nodes)])
        parts = max([self.work.parts, *(len(node.parts) for node in tree.nodes)])
        rows = min(self.work.leaf_rows, self.recipe.rows_per_leaf(width))
        unexpanded = 8 * self.work.width * self.work.leaf_rows * (width > self.work.width)
        return dataclasses.replace(
            self.work,
            width=width,
            parts=parts,
            leaf_rows=rows,
            reading_bytes=self.work.reading_bytes + unexpanded,
        )


def _is_in_place(inputs: Inputs, recipe: Recipe) -> bool:
    return recipe.degree == 2 and not recipe.folds and inputs.sources[0].lies_ready(inputs.schema)


def choose_recipe(inputs: Inputs, options: Options) -> Recipe:
    recipe = Recipe.of(inputs.schema, options)
    source = inputs.sources[0]
    if (source.in_memory and options.by) or _is_in_place(inputs, recipe):
        recipe = dataclasses.replace(recipe, long_leaves=True)
    if options.method == "auto" and recipe.method == "sketch":
        logging.getLogger("lmsstream").warning(
            "With more than %d columns the result is a sketch: made-up rows with the same fits. "
            "--method rows keeps real rows for up to 100 columns and a target.",
            AUTO_ROWS_COLUMNS,
        )
    return recipe


def preview(
    source: Any, workers: int | None = None, memory: str | int | None = None, **given: Any
) -> dict[str, Any]:
    """What `compress` would do, from the start of each source."""
    options = Options.of(given)
    inputs = Inputs.open(source, options)
    plan, executor = Plan.of(inputs, choose_recipe(inputs, options)), Executor(workers, memory)
    executor.fit(plan.work)
    work, rows = plan.work, inputs.estimated_rows()
    size = work.parts * (
        work.width + 1 if work.method == "sketch" else coreset_size(work.width, work.degree)
    )
    size = size if rows is None or work.method == "sketch" else min(size, rows)
    return {
        "sources": [{"name": source.name, "layout": source.layout} for source in inputs.sources],
        "columns": list(inputs.schema.columns),
        "categorical": list(inputs.schema.categorical),
        "left_out": dict(inputs.schema.left_out),
        "n_rows": rows,
        "n_rows_is_exact": all(source.n_rows is not None for source in inputs.sources),
        "method": work.method,
        "degree": work.degree,
        "by": inputs.schema.by or inputs.schema.fold_by,
        "coreset_rows": size,
        "coreset_bytes": 8 * size * (work.width + 2),
        "workers": executor.workers,
        "memory_bytes": project(work, executor.workers),
    }
