"""How a source is recognised again: by where it lay, by its bytes, and by its rows."""

import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lmsstream.table.columns import texts

STREAM_NAME, CHUNKS_NAME = "stream", "The chunks"


def digest_of(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Place:
    """Where a source lay. These are digests, so a coreset tells nothing of a machine or folder."""

    machine: str
    path: str
    stem: str  # of the path without its suffixes, which one table in two formats shares


@dataclass(frozen=True)
class Trace:
    """What a pass saw of one source's rows, whatever their format and the order of the columns."""

    n_read: int = 0
    checksum: int = 0  # of the rows that were used
    opening: tuple[str, ...] = ()  # digests of the first 8, 16, 32, ... rows
    incomplete: int = 0  # a checksum of the rows that were kept with their gaps

    def __add__(self, later: "Trace") -> "Trace":
        checksum = (self.checksum + later.checksum) % 2**64
        incomplete = (self.incomplete + later.incomplete) % 2**64
        return Trace(
            self.n_read + later.n_read, checksum, self.opening or later.opening, incomplete
        )

    join = __add__  # so that it can be a pass's node

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> "Trace":
        counted = int(entry["n_read"]), int(entry["checksum"])
        return cls(*counted, texts(entry["opening"]), int(entry.get("incomplete", 0)))


@dataclass(frozen=True)
class SourceId:
    name: str  # for people
    digest: str  # of a file's two ends; random for rows that no file holds
    size: int | None = None
    dataset: tuple[str, ...] = ()
    piped: bool = False
    place: Place | None = None
    trace: Trace | None = None  # once it has been read
    stamp: str | None = None  # of its size and its time of change, when it was read

    @classmethod
    def random(cls, name: str, piped: bool = False) -> "SourceId":
        return cls(name, secrets.token_hex(16), piped=piped)

    @property
    def key(self) -> tuple[object, ...]:
        return self.digest, self.size, self.dataset

    @property
    def is_gone(self) -> bool:
        """Its rows came once, and nothing holds them."""
        return self.piped or (self.size is None and self.name == STREAM_NAME)

    @property
    def is_unplaced_file(self) -> bool:
        """Release 0.1 kept a file's name and ends, but no place and no trace."""
        return self.size is not None and self.place is None
