"""What every source offers: named columns, and partitions that yield chunks of rows."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

from lmsstream.errors import DataError, LmsstreamError, RowError
from lmsstream.files import is_url
from lmsstream.sources.keys import Keys
from lmsstream.sources.remote import first_cause, status_of
from lmsstream.table.chunks import Chunk, Column
from lmsstream.table.columns import Kinds, Vectors
from lmsstream.table.identity import SourceId
from lmsstream.table.options import Options
from lmsstream.table.spec import Spec
from lmsstream.table.spelling import Spelling

CHUNK_BYTES = 4 << 20  # read at a time, where the format leaves the choice
_AHEAD_ROWS = 1 << 16


class TableBreakError(DataError):
    """A line that is no row, and at which a second table may begin."""


class Partition(ABC):
    """Consecutive rows that one worker reads. It pickles, and holds no open file."""

    name: str
    source: int = 0  # its number among the run's sources
    is_opening: bool = False  # its first rows are those by which its source is known again
    start: int = 0  # its first row's position in its source, where that is known
    n_rows: int | None = None
    share: float = 0.0  # of its source, for progress
    held_bytes: int = 0  # of rows that it carries, because no worker could read them
    pending: Any = None  # a Dask `Delayed` that must be computed and handed to `given`
    provisional: bool = False  # a pipe's rows so far, which a later partition will repeat
    keys: Keys = Keys()  # the columns that its folders give
    is_cut: bool = False  # only its first `n_rows` are wanted
    is_ruled_out: bool = False  # the filter keeps none of its rows, so they are only counted

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]:
        """A fault in a row is a `RowError`, raised after the rows before it."""

    def read(self) -> Iterator[Chunk]:
        """Yield its chunks with their keys, as far as they are wanted."""
        left = self.n_rows if self.is_cut else None
        for chunk in self.chunks():
            chunk = chunk if left is None else chunk[:left]
            yield chunk.with_columns(self.keys.columns(len(chunk)))
            if left is not None and not (left := left - len(chunk)):
                return

    def at(self, name: str, start: int, n_rows: int, share: float) -> "Partition":
        """Say where it lies in its source."""
        vars(self).update(name=name, start=start, n_rows=n_rows, share=share)
        return self

    def given(self, computed: Any) -> "Partition":
        return self

    def count(self) -> int:
        return sum(map(len, self.chunks())) if self.n_rows is None else self.n_rows

    def placed(self, error: RowError) -> DataError:
        return error.at(f"{self.name}, row {self.start + error.row}")


class RuledOut(Partition):
    is_ruled_out = True

    def chunks(self) -> Iterator[Chunk]:
        return iter(())


class Source(ABC):
    name: str
    layout: str  # how it was understood, in words
    kinds: Kinds
    identity: SourceId
    spellings: Mapping[str, Spelling] = MappingProxyType({})  # of its columns of text
    vectors: Vectors = MappingProxyType({})
    repeated: Mapping[str, tuple[str, ...]] = MappingProxyType({})  # as `Spec` has it
    calendars: Mapping[str, str] = MappingProxyType({})  # of its columns of CF times
    keys: Keys = Keys()
    is_ruled_out: bool = False  # the filter keeps none of its rows, so its columns do not matter
    targets: tuple[str, ...] = ()  # the columns that it offers as `y`
    n_rows: int | None = None
    repeatable: bool = True  # it can be read a second time
    can_restart: bool = False  # so can a query, but its rows may come in another order
    live: bool = False  # a pipe: it may never end, and what was read of it is gone
    in_memory: bool = False

    @abstractmethod
    def partitions(self, spec: Spec, leaf_rows: int) -> Iterator[Partition]:
        """Yield them in order. Where they are cut depends on the source and the arguments alone."""

    def take_keys(self, keys: Keys, options: Options) -> None:
        self.keys = keys.without(self.kinds)
        self.kinds = {**self.kinds, **self.keys.kinds}
        self.is_ruled_out = self.is_ruled_out or self.keys.rule_out(options)

    def keyed_partitions(self, spec: Spec, leaf_rows: int) -> Iterator[Partition]:
        """Yield the partitions with the keys that they need, or as rows that are only counted."""
        if self.is_ruled_out and self.n_rows is not None:
            yield RuledOut().at(self.name, 0, self.n_rows, 1.0)
            return
        keys = self.keys.only(set(spec.fetched))
        for partition in self.partitions(Spec() if self.is_ruled_out else spec, leaf_rows):
            partition.keys = keys | partition.keys
            partition.is_ruled_out |= self.is_ruled_out
            yield partition

    def ahead(self, name: str) -> Iterator[Column]:
        """Yield a column of text before the pass, chunk by chunk, as far as that can be done."""
        if name in self.keys.values:
            yield self.keys.columns(1)[name]
            return
        spec = Spec(columns=(name,), categorical=(name,))
        with contextlib.suppress(DataError):  # the pass will report it, with its row
            for partition in self.partitions(spec, _AHEAD_ROWS) if self.repeatable else ():
                yield from (chunk.columns[name] for chunk in partition.read())

    def reading_bytes(self, spec: Spec, leaf_rows: int) -> int:
        """Give the memory that one worker needs to read, besides its leaf."""
        return 6 * CHUNK_BYTES

    def lies_ready(self, spec: Spec) -> bool:
        """Say whether the kernel can take its rows where they lie, with no copy."""
        return False

    def estimated_rows(self) -> int | None:
        return self.n_rows

    def stamp(self) -> str | None:
        """A stamp changes when the source does. It is None if no later run could read it again."""
        return None

    def with_targets(self, spec: Spec) -> Spec:
        """Add to the chosen columns any `y` that was passed beside the table."""
        return spec


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Format libraries report a damaged file by exceptions of every class."""
    try:
        yield
    except (LmsstreamError, MemoryError):
        raise
    except Exception as error:
        # A library's own exception may quote a URL with its secrets, and a traceback shows it.
        raise DataError(_why_unreadable(name, error)) from (None if is_url(name) else error)


def _why_unreadable(name: str, error: BaseException) -> str:
    status = status_of(error)
    cause = first_cause(error)
    if status not in (None, 404):
        return f"Cannot read {name}: the server answered {status}, {getattr(cause, 'message', '')}."
    is_absent = isinstance(cause, FileNotFoundError)
    is_unreached = is_url(name) and isinstance(cause, OSError) and not is_absent
    if isinstance(error, FileNotFoundError) and not is_unreached:
        return f"There is no file {name}."
    said = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
    if type(cause).__name__.startswith("InvalidU"):  # it says nothing but the URL, perhaps in part
        said = "it is not a valid URL"
    return f"Cannot read {name}: {said.rstrip('.')}."
