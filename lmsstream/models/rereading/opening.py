"""A stored coreset's table, from the sources that the caller gives."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from lmsstream.coreset.value import Coreset
from lmsstream.files import PathLike
from lmsstream.models.rereading.table import Table
from lmsstream.models.settings import Settings
from lmsstream.pipeline.checkpoint import keeper_for
from lmsstream.pipeline.keywords import FOR_PASSES, RESOURCES
from lmsstream.pipeline.passes import open_passes
from lmsstream.pipeline.replaying import replays
from lmsstream.pipeline.scheduler import open_executor
from lmsstream.table.choosing import check_identifiers
from lmsstream.table.columns import Kinds
from lmsstream.table.identity import digest_of
from lmsstream.table.modelling import columns_in, kinds_with, with_named_factors
from lmsstream.table.spec import Spec


@contextlib.contextmanager
def open_table(
    coreset: Coreset,
    data: Any,
    settings: Settings,
    given: Mapping[str, Any],
    out: PathLike | None,
    purpose: object,
) -> Iterator[Table]:
    """`purpose` is what its passes depend on besides, for their checkpoint."""

    def with_clusters(spec: Spec, kinds: Kinds) -> Spec:
        kinds = {**kinds_with(spec.expressions), **kinds}
        spec = with_named_factors(spec, "cluster_by", settings.cluster_by, kinds)
        check_identifiers(spec, kinds)
        return spec

    overrides = {name: value for name, value in given.items() if name not in FOR_PASSES}
    wanted = tuple(own for name in settings.cluster_by for own in columns_in(name))
    with open_executor(*map(given.get, RESOURCES)) as executor:
        runs = list(replays(coreset, data, overrides, wanted, with_clusters))
        for run in runs if settings.is_glm else ():
            run.inputs.require_passes(f"A {settings.model} model takes several passes")
        purpose = purpose, digest_of(coreset.rows.tobytes(), coreset.weights.tobytes())
        every = given.get("checkpoint_every")
        keeper = keeper_for(out, every, [run.inputs for run in runs], purpose)
        with open_passes(executor, given.get("progress"), keeper) as passes:
            yield Table(coreset, runs, passes, is_own=False)
