"""The output of a run: what may be replaced, and what is appended to."""

import contextlib
import os
from collections.abc import Sequence

from lmsstream.coreset.merging import merge, require_alike, require_new, sources_of
from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.value import Coreset, load
from lmsstream.errors import DataError, UsageError
from lmsstream.files import PathLike, check_output
from lmsstream.sources.location import Location
from lmsstream.table.identity import SourceId


class Output:
    """Made before any source is opened, so that a refusal takes nothing from a pipe."""

    def __init__(
        self, path: PathLike | None, inputs: Sequence[Location], append: bool, overwrite: bool
    ) -> None:
        self.path, self._base = path, None
        if append and overwrite:
            raise UsageError("Give --append or --overwrite, not both.")
        if path is None:
            if append:
                raise UsageError("append needs out.")
            return
        check_output(path, [location.path for location in inputs])
        if not os.path.exists(path) or overwrite:
            return
        if append:
            self._base = load(path)
        elif any(location.is_pipe for location in inputs) or _is_from_a_pipe(path):
            raise UsageError(
                f"{path} exists, and a pipe cannot be read again. Pass --append to add to it, or "
                "--overwrite to replace it."
            )

    def require_compatible(self, recipe: Recipe, sources: Sequence[SourceId]) -> None:
        if self._base:
            require_alike(self._base.summary.recipe, recipe, "The new data")
            require_new(sources, {source.key for source in sources_of(self._base)}, "The new data")

    def publish(self, coreset: Coreset) -> Coreset:
        coreset = merge([self._base, coreset]) if self._base else coreset
        if self.path is not None:
            coreset.save(self.path)
        return coreset


def _is_from_a_pipe(path: PathLike) -> bool:
    with contextlib.suppress(DataError):
        return any(source.piped for source in sources_of(load(path)))
    return False
