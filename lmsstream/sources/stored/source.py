"""A stored table as a source: cut along its chunks, read, and flattened to rows."""

import contextlib
import dataclasses
import itertools
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from lmsstream.arrays import Mask
from lmsstream.errors import DataError, RowError, listed
from lmsstream.sources.protocol import CHUNK_BYTES, Partition, RuledOut, Source, reading
from lmsstream.sources.sampling import judge_samples, spread
from lmsstream.sources.stored.absence import Holes
from lmsstream.sources.stored.foreign import refuse_sparse_anndata
from lmsstream.sources.stored.layouts import choose_table, unread_arrays
from lmsstream.sources.stored.store import Box, Reader, Store, extent
from lmsstream.sources.stored.table import ACROSS, Coding, Variable
from lmsstream.sources.stored.view import Boxes, View
from lmsstream.table.chunks import SAMPLE_ROWS, Chunk
from lmsstream.table.columns import Kind, Vectors, own_names
from lmsstream.table.options import Options
from lmsstream.table.sieve import Constant, may_pass
from lmsstream.table.spec import Spec
from lmsstream.table.tokens import numbers_for
from lmsstream.table.wanted import Wanted

_BAND_BYTES = 256 << 20  # the most that is read at once, where a chunk can be read in part
_DECODED_BYTES = 4 * CHUNK_BYTES
_SAMPLED_BYTES = 64 << 20


class StoredSource(Source):
    def __init__(self, store: Store, options: Options) -> None:
        self.name = store.name
        self._store = store
        self.spellings = {}
        with store.reader() as reader:
            catalogue = store.catalogue(reader, options.dataset)
            if not options.dataset:
                refuse_sparse_anndata(catalogue, self.name, store.format)
            wanted = Wanted() if options.names else options.wanted
            table = self._table = choose_table(catalogue, options.dataset, wanted, self.name)
            self._arrays = {path: catalogue.arrays[path] for path in table.axes}
            linked = (store.linked_files(reader, array) for array in self._arrays.values())
            self._linked = list(itertools.chain(*linked))
            unnamed = itertools.count()
            found = [variable.name or f"x{next(unnamed)}" for variable in table.variables]
            names = own_names(found, len(found), options.names)
            self.vectors = _matrices(names, table.variables)
            self._options = dataclasses.replace(
                options, spec=options.spec.with_vectors(self.vectors)
            )
            self._variables = dict(map(self._keeping, names, table.variables))
            self.targets = tuple(n for n, v in self._variables.items() if v.path in table.targets)
            paths = {name: variable.path for name, variable in self._variables.items()}
            self.repeated = {
                n: table.repeated[own] for n, own in paths.items() if own in table.repeated
            }
            clocks = ((name, own.coding.clock) for name, own in self._variables.items())
            self.calendars = {name: clock[1] for name, clock in clocks if clock}
            self.identity = store.identity(reader, list(self._arrays.values()))
            self.n_rows = table.n_rows
            self._judge(reader)
            self._may_pass = self._sifted(reader)
        is_chosen = options.dataset or (wanted.is_complete and wanted.names <= self.kinds.keys())
        if not is_chosen and (unread := unread_arrays(catalogue, table)):
            notice = "Not read from %s, as they do not fit its table: %s."
            logging.getLogger("lmsstream").warning(notice, self.name, listed(unread))
        where = f" ({listed(own or '/' for own in table.datasets)})" if any(table.datasets) else ""
        self.layout = f"{store.format}, {table.description}{where}"

    def _keeping(self, name: str, variable: Variable) -> tuple[str, Variable]:
        if kept := numbers_for(self._options.spec.keep_values, name):
            return name, dataclasses.replace(variable, coding=variable.coding.keeping(kept))
        return name, variable

    def _judge(self, reader: Reader) -> None:
        self.kinds = {name: variable.kind for name, variable in self._variables.items()}
        # A category stays one, though its levels be numbers.
        judged = {
            name: variable.kind
            for name, variable in self._variables.items()
            if variable.kind in (Kind.NUMBER, Kind.TEXT) and variable.coding.levels is None
        }
        view = self._view(list(judged))
        if self.n_rows and view.arrays and view.chunk_bytes <= _SAMPLED_BYTES:
            rows = max(min(SAMPLE_ROWS, CHUNK_BYTES // view.row_bytes), 1)
            boxes = Boxes(self._table.shape, rows)
            unchecked = dataclasses.replace(view, watched={})
            samples = (next(unchecked.chunks(reader, boxes[k], rows)) for k in spread(len(boxes)))
            kinds, self.spellings, _ = judge_samples(judged, samples, self._options)
            self.kinds = {**self.kinds, **kinds}

    def _sifted(self, reader: Reader) -> Mask:
        """Say for each step of a grid's first dimension, often time, if the filter may keep any."""
        steps, *others = self._table.shape
        tested = filter(self._variables.__contains__, self._options.wanted.filter.tested)
        names = [
            name for name in tested if self._table.axes.get(self._variables[name].path) == (0,)
        ]
        names = [name for name in names if name not in self.spellings]
        if others and names and self.n_rows:
            box = (slice(0, steps), *(slice(0, 1) for _ in others))
            with contextlib.suppress(RowError):  # the pass will report it
                (chunk,) = self._view(names).chunks(reader, box, steps)
                constants = {own: Constant(self.kinds[own], chunk.columns[own]) for own in names}
                return may_pass(self._options, steps, constants, {})
        return np.broadcast_to(True, steps)

    def _unfilled_reads_as_data(self, name: str) -> bool:
        variable = self._variables[name]
        options = self._options
        array = self._arrays[variable.path]
        if options.allow_absent or array.fill is None or array.dtype.kind not in "biufV":
            return False
        fill = np.asarray(array.fill, array.dtype)
        fill = fill if variable.field is None else fill[variable.field]
        if fill.shape or fill.dtype.kind not in "iuf":
            return True
        return not (
            variable.coding.is_gap(fill) or float(fill) in numbers_for(options.spec.na_values, name)
        )

    def _view(self, names: Sequence[str]) -> View:
        variables = {name: self._variables[name] for name in names if name in self._variables}
        arrays = {variable.path: self._arrays[variable.path] for variable in variables.values()}
        exposed = {v.path for name, v in variables.items() if self._unfilled_reads_as_data(name)}
        axes = self._table.axes
        watched = {path: Holes(arrays[path], axes[path]) for path in exposed if arrays[path].files}
        names = tuple(self._variables)
        is_one_array = len(arrays) == 1 and len(self._arrays) == 1
        matrix = is_one_array and all(
            variable == Variable(variable.name, Kind.NUMBER, variable.path, None, place, Coding())
            for place, variable in enumerate(self._variables.values())
        )
        return View(arrays, axes, variables, names if matrix else (), watched, self.spellings)

    def _steps(self, view: View, spec: Spec, leaf_rows: int) -> tuple[int, int]:
        """Count the rows in one read and in one partition, which are whole bands of chunks.

        So no chunk is decoded more than twice, and a band that does not fit in memory is refused.
        """
        band = 1
        inner = math.prod(self._table.shape[1:])
        for array in view.arrays.values():
            if array.chunks and len(array.shape) >= len(self._table.shape):
                tall = array.chunks[view.axes[array.path].index(0)]
                rows = min(tall, self._table.shape[0]) * inner
                band = max(
                    band, rows if array.is_packed else min(rows, _BAND_BYTES // view.row_bytes)
                )
        rows = max(leaf_rows // band, 1) * band
        direct = view.matrix_names == spec.needed and view.row_bytes == 8 * len(spec.needed)
        if direct and not view.chunk_bytes and ACROSS not in next(iter(view.axes.values()))[:1]:
            return rows, rows  # the bytes as read are the leaf
        return min(max(CHUNK_BYTES // view.row_bytes // band, 1) * band, rows), rows

    def partitions(self, spec: Spec, leaf_rows: int) -> Iterator[Partition]:
        view = self._view(spec.needed)
        start = 0
        for name in set(spec.read_as_text) & view.variables.keys():
            variable = view.variables[name]
            is_native = view.arrays[variable.path].dtype.kind in "Mm"
            is_decoded = is_native or variable.coding.clock or variable.coding.viewed_as
            if variable.kind == Kind.DATE and not is_decoded:
                raise DataError(f"The dates in column {name!r} of {self.name} cannot be decoded.")
        for name in spec.read_as_dates:
            if name in view.variables and view.variables[name].coding.hides_zone:
                raise DataError(
                    f"pandas stored a time zone beside column {name!r} of {self.name}, in a form "
                    "that is not read. Save the table as Parquet, which keeps it."
                )
        for name, variable in view.variables.items():
            if view.arrays[variable.path].is_partly_mapped and self._unfilled_reads_as_data(name):
                raise DataError(
                    f"{variable.path} in {self.name} is virtual, and part of it has no source. If "
                    "that part is meant to hold the fill value, pass `allow_absent=True`."
                )
        step, rows = self._steps(view, spec, leaf_rows)
        total = self._table.n_rows
        for box in Boxes(self._table.shape, rows) if total else ():
            count = math.prod(extent(box))
            partition: Partition = RuledOut()
            if self._may_pass[box[0]].any():
                partition = _Slab(self._store.part(view.boxes(box)), view, box, step)
            yield partition.at(self.name, start, count, count / total)
            start += count

    def reading_bytes(self, spec: Spec, leaf_rows: int) -> int:
        view = self._view(spec.needed)
        step, _ = self._steps(view, spec, leaf_rows)
        largest = view.chunk_bytes
        if not largest:
            return 6 * CHUNK_BYTES
        read = min(step, self._table.n_rows) * view.row_bytes
        decoding = (
            3 * largest if self._store.format == "HDF5" else min(2 * read, 24 * largest) + largest
        )
        return 4 * CHUNK_BYTES + 9 * read // 8 + 3 * min(read, _DECODED_BYTES) + decoding

    def stamp(self) -> str | None:
        return self._store.stamp(self._linked)


def _matrices(names: Sequence[str], variables: Sequence[Variable]) -> Vectors:
    """A matrix is named as a whole, unless a column or another matrix has its name."""
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, variable in zip(names, variables, strict=True):
        found[variable.whole, variable.path].append(name)
    counts = Counter([*names, *(whole for whole, _ in found)])
    return {whole: tuple(own) for (whole, _), own in found.items() if whole and counts[whole] == 1}


@dataclasses.dataclass
class _Slab(Partition):
    _store: Store
    _view: View
    _box: Box
    _step: int

    def chunks(self) -> Iterator[Chunk]:
        done = 0
        view = self._view
        is_as_read = view.matrix_names and not any(array.chunks for array in view.arrays.values())
        most = self._step if is_as_read else max(_DECODED_BYTES // view.row_bytes, 1)
        with reading(self.name), self._store.reader() as reader:
            for box in Boxes(extent(self._box), self._step, [part.start for part in self._box]):
                try:
                    yield from view.chunks(reader, box, most)
                except RowError as error:
                    raise error.moved(done) from None
                done += math.prod(extent(box))
