"""How a source is recognised again, wherever it has been moved."""

import secrets
from dataclasses import dataclass


@dataclass(frozen=True)
class SourceId:
    name: str  # for people; it takes no part in matching
    digest: str  # of a file's two ends; random for rows that no file holds
    size: int | None = None
    dataset: tuple[str, ...] = ()
    piped: bool = False  # its rows are gone

    @classmethod
    def random(cls, name: str, piped: bool = False) -> "SourceId":
        return cls(name, secrets.token_hex(16), piped=piped)

    @property
    def key(self) -> tuple[object, ...]:
        return self.digest, self.size, self.dataset
