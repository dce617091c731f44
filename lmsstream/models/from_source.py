"""The pass that a model makes for itself, when it is given a source and not a coreset."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

from lmsstream.coreset.request import Naming, names_in, request_for, split_reference
from lmsstream.coreset.value import Coreset
from lmsstream.coreset.variables import require_kept, require_target
from lmsstream.errors import UsageError
from lmsstream.kernel.sizes import MAX_BOOSTED_WIDTH
from lmsstream.models.hypotheses import require_readable
from lmsstream.models.settings import NO_TARGET, Settings
from lmsstream.pipeline.compression import compress_in_memory
from lmsstream.table.columns import Kind, Names, as_names, in_full
from lmsstream.table.expressions.formula import parse_formula
from lmsstream.table.options import RUNNING, Options
from lmsstream.table.spec import Spec
from lmsstream.table.tokens import as_tokens


def coreset_for(
    source: Any, naming: Naming, reference: Any, settings: Settings, given: Mapping[str, Any]
) -> Coreset:
    """Only the model's columns are read, so a gap in any other costs no row.

    Whatever can be refused is refused before the rows are read.
    """
    naming.check()
    running = {name: value for name, value in given.items() if name in RUNNING}
    keywords = {name: value for name, value in given.items() if name not in RUNNING}
    keywords = {"degree": 4 if settings.robust or settings.poly == 2 else 2} | keywords
    options = Options.of(keywords | {"formula": naming.formula})
    asked = options.spec
    is_weighted = asked.weights != asked.freq_weights
    settings.require_possible(asked.degree, is_weighted, asked.by is not None)

    def terms_of(*lists: Names | None) -> tuple[str, ...]:
        """One indicator is read as its whole category."""
        names = (name for own in lists for name in names_in(own))
        found = (next((c for c in asked.categorical if n.startswith(f"{c}=")), n) for n in names)
        return tuple(dict.fromkeys(found))

    named = terms_of(naming.target, naming.features, naming.endog, naming.instruments)
    asked = dataclasses.replace(
        asked,
        columns=named if not asked.columns and naming.features is not None else asked.columns,
        categorical=tuple(dict.fromkeys((*asked.categorical, *_labels(naming, settings)))),
        targets=terms_of(naming.target),
        missing="error" if asked.missing == "error" else "drop",  # no other model will be fitted
    )
    options = dataclasses.replace(options, spec=asked)

    def narrowed(spec: Spec) -> Spec:
        request = request_for(spec, naming._replace(formula=None))
        if not len(request.target) and settings.model != "pca":
            raise UsageError(NO_TARGET)
        if request.instruments:
            settings.require_fit_for_instruments()
        require_kept(spec, in_full(named, spec.kept_vectors))
        require_target(spec, as_names(request.target), settings.classifies)
        used = terms_of(request.target, request.features, request.endog, request.instruments)
        if request.features is not None:
            spec = spec.only_for(used)
        elif set(terms_of(request.target)) & set(spec.targets):  # the rest of Y is no feature
            spec = spec.only_for(set(spec.columns) - set(spec.targets) | set(used))
        for hypothesis in settings.tests:
            others = (*as_names(request.target), *request.instruments)
            features = [name for name in spec.columns if name not in others]
            require_readable(hypothesis, spec, features, settings)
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


def _labels(naming: Naming, settings: Settings) -> tuple[str, ...]:
    """A classifier's target is a category, even where its labels are numbers."""
    if not settings.classifies:
        return ()
    if naming.formula is None:
        return names_in(naming.target)
    targets = parse_formula(naming.formula).targets
    return tuple(factor.name for factor in targets if factor.expression is None)
