"""Where a coreset's rows came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lmsstream.table.identity import SourceId


@dataclass(frozen=True)
class Run:
    """One pass. A merged coreset has several, whose positions follow one another."""

    sources: tuple[SourceId, ...]
    n_read: int
    options: Mapping[str, Any]
    appended: bool = False  # it was added to a saved coreset, which is then a history
    groups: tuple[str, ...] | None = None  # where only these were kept of it
