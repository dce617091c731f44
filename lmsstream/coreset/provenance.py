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
