"""A fit on a coreset, whose sources may be given too, for a model that needs their rows."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from lmsstream.coreset.request import Naming, request_for
from lmsstream.coreset.value import Coreset
from lmsstream.files import PathLike
from lmsstream.models.fitting import fit_coreset
from lmsstream.models.results import Result
from lmsstream.models.settings import Settings


@contextlib.contextmanager
def fit_stored(
    coreset: Coreset,
    data: Any,
    naming: Naming,
    reference: Any,
    accepts_loss: bool,
    settings: Settings,
    given: Mapping[str, Any],
    out: PathLike | None,
) -> Iterator[Result]:
    """Any checkpoint lasts until the caller is done with the result."""
    settings = settings.with_groups(coreset.node.spec.by)
    request = request_for(coreset.node.spec, naming)
    fit = functools.partial(fit_coreset, coreset, request, reference, accepts_loss, settings)
    if data is None:
        yield fit()
        return
    from lmsstream.models.rereading.opening import open_table

    purpose = request, reference, accepts_loss, settings.for_passes
    with open_table(coreset, data, settings, given, out, purpose) as table:
        yield fit(table)
