"""The passes that a model makes for itself, when it is given a source and not a coreset."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from lmsstream.coreset.absorbed import Effects
from lmsstream.coreset.compressor import Compressor
from lmsstream.coreset.forgetter import reducer_for
from lmsstream.coreset.reducer import Reducer
from lmsstream.coreset.request import Naming, Request, names_in, request_for, split_reference
from lmsstream.coreset.timeline import Kept
from lmsstream.coreset.together import Together
from lmsstream.coreset.variables import require_kept, require_target
from lmsstream.files import PathLike
from lmsstream.kernel.sizes import MAX_BOOSTED_WIDTH
from lmsstream.models.fitting import fit_coreset
from lmsstream.models.glm.families import FAMILIES
from lmsstream.models.glm.sample import SAMPLE_BYTES, Sample, Sampler
from lmsstream.models.hypotheses import require_readable
from lmsstream.models.rereading.table import Table
from lmsstream.models.results import Result
from lmsstream.models.settings import Settings
from lmsstream.pipeline.absorption import absorb
from lmsstream.pipeline.checkpoint import keeper_for
from lmsstream.pipeline.compression import coreset_of
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.keywords import FOR_PASSES, RESOURCES
from lmsstream.pipeline.memory import Workload
from lmsstream.pipeline.output import Output
from lmsstream.pipeline.passes import Passes, open_passes
from lmsstream.pipeline.replaying import Replay
from lmsstream.pipeline.scheduler import open_executor
from lmsstream.sources.listing import locations_of
from lmsstream.table.columns import Kind, Names, as_names, in_full
from lmsstream.table.expressions.formula import parse_formula
from lmsstream.table.modelling import asks_for_effects
from lmsstream.table.options import Options
from lmsstream.table.spec import Spec
from lmsstream.table.tokens import as_tokens


@contextlib.contextmanager
def fit_source(
    source: Any,
    naming: Naming,
    reference: Any,
    complete_cases: bool,
    settings: Settings,
    given: Mapping[str, Any],
    out: PathLike | None,
) -> Iterator[Result]:
    """Only the model's columns are read, so a gap in any other costs no row, unless
    `complete_cases` asks that it should.

    Whatever can be refused is refused before the rows are read. The checkpoint lasts until the
    caller is done with the result.
    """
    naming.check()
    keywords = {name: own for name, own in given.items() if name not in FOR_PASSES}
    keywords = {"degree": 4 if settings.poly == 2 else 2} | keywords
    options = Options.of(keywords | {"formula": naming.formula})
    settings = settings.with_groups(options.spec.by)
    spec, narrowed = _asked(options.spec, naming, reference, complete_cases, settings)
    options = dataclasses.replace(options, spec=spec)
    allow_repeats = given.get("allow_repeats", False)
    with open_executor(*map(given.get, RESOURCES)) as executor:
        inputs = Inputs.open(locations_of(source, allow_repeats) or source, options)
        spec = narrowed(_as_the_sources_allow(inputs, settings, "degree" in given))
        inputs = dataclasses.replace(inputs, spec=spec)
        naming = naming._replace(formula=None)  # the specification has it, with its point spelt out
        request = request_for(spec, naming)
        purpose = request, reference, complete_cases, settings.for_passes
        keeper = keeper_for(out, given.get("checkpoint_every"), [inputs], purpose)
        with open_passes(executor, given.get("progress"), keeper) as passes:
            node, effects, sample = _first_passes(inputs, passes, settings, request)
            coreset = Output(allow_repeats).publish(coreset_of(node, inputs, options, effects))
            table = Table(coreset, [Replay(inputs)], passes, is_own=True, sample=sample)
            yield fit_coreset(coreset, request, reference, complete_cases, settings, table)


def _first_passes(
    inputs: Inputs, passes: Passes, settings: Settings, request: Request
) -> tuple[Kept, Effects | None, Sample | None]:
    """Give the table's node, with any effects that were taken from it and any sample of it."""
    spec, work = inputs.spec, Workload.of(inputs, inputs.leaves)
    if spec.absorb:
        return *absorb(inputs, passes), None
    has_sample = settings.is_glm and not spec.forgetting  # whose rows are not known beforehand
    if has_sample and Sampler.suits(spec, target := as_names(request.target)[0]):
        room = passes.limit_to(dataclasses.replace(work, held=SAMPLE_BYTES, copied=32))
        sampler = Sampler(spec, target, FAMILIES[settings.model], inputs.estimated_rows())
        both = passes.run(inputs, Together(Compressor(spec, inputs.leaves, room), sampler))
        return both.first, None, both.second
    reducer: Reducer[Any] = reducer_for(spec, inputs.leaves, passes.limit_to(work))
    return passes.run(inputs, reducer), None, None


def _as_the_sources_allow(inputs: Inputs, settings: Settings, has_degree: bool) -> Spec:
    """Robust errors from a pipe need fourth moments, as it cannot be read again."""
    spec = inputs.spec
    is_weighted = spec.weights != spec.freq_weights
    why = settings.why_rows_are_needed(spec.degree, is_weighted)
    if not why or inputs.allows_passes:
        return spec
    if has_degree or spec.method == "sketch" or settings.why_rows_are_needed(4, is_weighted):
        why = settings.why_rows_are_needed(4, is_weighted) or why
        inputs.require_passes(f"{why} That takes another pass")
    spec = dataclasses.replace(spec, degree=4)
    spec.check_levels({})
    return spec


def _asked(
    asked: Spec, naming: Naming, reference: Any, complete_cases: bool, settings: Settings
) -> tuple[Spec, Callable[[Spec], Spec]]:
    """Give what to open the sources with, and what has the last word once that is settled."""
    settings.require_possible(asked, asked.by is not None, asks_for_effects(asked))

    def terms_of(*lists: Names | None) -> tuple[str, ...]:
        """One indicator is read as its whole category."""
        names = (name for own in lists for name in names_in(own))
        found = (next((c for c in asked.categorical if n.startswith(f"{c}=")), n) for n in names)
        return tuple(dict.fromkeys(found))

    named = terms_of(naming.target, naming.features, naming.endog, naming.instruments)
    is_named = not asked.columns and naming.features is not None
    asked = dataclasses.replace(
        asked,
        columns=named if is_named and not complete_cases else asked.columns,
        cluster_by=settings.cluster_by,
        categorical=tuple(dict.fromkeys((*asked.categorical, *_labels(naming, settings)))),
        targets=terms_of(naming.target),
        missing="error" if asked.missing == "error" else "drop",  # no other model will be fitted
    )

    def narrowed(spec: Spec) -> Spec:
        request = request_for(spec, naming._replace(formula=None))
        settings.require_fit_for(request)
        require_kept(spec, in_full(named, spec.kept_vectors))
        require_target(spec, as_names(request.target), settings.classifies)
        used = terms_of(request.target, request.features, request.endog, request.instruments)
        if complete_cases:
            used = spec.columns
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

    return asked, narrowed


def _labels(naming: Naming, settings: Settings) -> tuple[str, ...]:
    """A classifier's target is a category, even where its labels are numbers."""
    if not settings.classifies:
        return ()
    if naming.formula is None:
        return names_in(naming.target)
    targets = parse_formula(naming.formula).targets
    return tuple(factor.name for factor in targets if factor.expression is None)
