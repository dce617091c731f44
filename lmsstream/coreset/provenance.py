"""Where a coreset's rows came from."""

import dataclasses
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

from lmsstream.frozen import Frozen
from lmsstream.table.identity import SourceId


@dataclass(frozen=True)
class Run(Frozen):
    """One pass. A merged coreset has several, whose positions follow one another."""

    sources: tuple[SourceId, ...]
    n_read: int
    options: Mapping[str, Any]
    appended: bool = False  # it was added to a saved coreset, which is then a history
    groups: tuple[str, ...] | None = None  # where only these were kept of it

    @property
    def is_cut(self) -> bool:
        """`max_rows` ended it, perhaps within its last source."""
        return bool(self.options.get("max_rows") == self.n_read)

    def within(self, groups: Set[str]) -> "Run":
        """Give what is left of the run in a selection of these groups."""
        kept = groups if self.groups is None else groups & set(self.groups)
        return dataclasses.replace(self, groups=tuple(sorted(kept)))
