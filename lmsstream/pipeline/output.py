"""The output of a run: what may be replaced, and what is appended to."""

import contextlib
import itertools
import os
from collections.abc import Sequence

from lmsstream.coreset.file import looks_like_coreset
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
        self.path, self._base, self._inputs = path, None, inputs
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
            self._require_not_grown(self._base)
        elif os.path.getsize(path) and not looks_like_coreset(path):
            raise UsageError(
                f"{path} exists, and is not a coreset. Pass --overwrite to replace it."
            )
        elif any(location.is_pipe for location in inputs) or _is_from_a_pipe(path):
            raise UsageError(
                f"{path} exists, and a pipe cannot be read again. Pass --append to add to it, or "
                "--overwrite to replace it."
            )

    def _require_not_grown(self, base: Coreset) -> None:
        """A log that has grown is a new file by its size, but its old rows are in the coreset."""
        for location, old in itertools.product(self._inputs, sources_of(base)):
            if (
                old.size
                and old.size < (location.size or 0)
                and location.identity(size=old.size).digest == old.digest
            ):
                raise DataError(
                    f"{location.name} begins with the rows of {old.name}, which would be counted "
                    "twice. "
                    "Compress it whole, without --append."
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
