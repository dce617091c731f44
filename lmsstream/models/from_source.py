"""The pass that a model makes for itself, when it is given a source and not a coreset."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

from lmsstream.coreset.request import request_for, require_one_way, split_reference
from lmsstream.coreset.value import Coreset
from lmsstream.coreset.variables import require_kept, require_observed_once
from lmsstream.errors import UsageError
from lmsstream.kernel.sizes import MAX_BOOSTED_WIDTH
from lmsstream.models.settings import NO_TARGET, Settings
from lmsstream.pipeline.compression import compress_in_memory
from lmsstream.table.columns import Kind, Names, as_names, in_full
from lmsstream.table.options import RUNNING, Options
from lmsstream.table.spec import Spec
from lmsstream.table.tokens import as_tokens


def coreset_for(
    source: Any,
    target: Names | None,
    features: Names | None,
    formula: str | None,
    reference: Any,
    settings: Settings,
    given: Mapping[str, Any],
) -> Coreset:
    """Only the model's columns are read, so a gap in any other costs no row.

    Whatever can be refused is refused before the rows are read.
    """
    require_one_way(formula, target, features)
    running = {name: value for name, value in given.items() if name in RUNNING}
    keywords = {name: value for name, value in given.items() if name not in RUNNING}
    keywords = {"degree": 4 if settings.robust or settings.poly == 2 else 2} | keywords
    options = Options.of(keywords | {"formula": formula})
    asked = options.spec
    settings.require_possible(asked.degree, asked.weights is not None, asked.by is not None)

    def terms_of(names: Names | None) -> list[str]:
        """One indicator is read as its whole category."""
        own = () if names is None else as_names(names)
        return [next((c for c in asked.categorical if n.startswith(f"{c}=")), n) for n in own]

    named = tuple(dict.fromkeys((*terms_of(target), *terms_of(features))))
    columns = named if not asked.columns and features is not None else asked.columns
    naming = dataclasses.replace(asked, columns=columns, targets=tuple(terms_of(target)))
    options = dataclasses.replace(options, spec=naming)

    def narrowed(spec: Spec) -> Spec:
        request = request_for(spec, target, features)
        if not len(request.target) and settings.model != "pca":
            raise UsageError(NO_TARGET)
        require_kept(spec, in_full(named, spec.kept_vectors))
        require_observed_once(spec, as_names(request.target))
        if request.features is not None:
            spec = spec.only_for([*terms_of(request.target), *terms_of(request.features)])
        for token in as_tokens(reference):
            split_reference(token, spec.categorical)
        if left_out := ", ".join(f"{name} ({why})" for name, why in spec.left_out.items()):
            has_vector = Kind.VECTOR in spec.left_out.values()
            advice = ". To use a vector, name it in `features` or `formula`." if has_vector else ""
            logging.getLogger("lmsstream").warning("Left out: %s%s", left_out, advice)
        # No one will see the rows, and in a wide table real ones cost far more than a sketch.
        is_wide = spec.categorical or len(spec.columns) > MAX_BOOSTED_WIDTH
        is_free = spec.method == "auto" and spec.degree == 2
        return dataclasses.replace(spec, method="sketch") if is_wide and is_free else spec

    return compress_in_memory(source, options, narrowed, **running)
