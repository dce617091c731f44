"""From the columns that a source offers to the ones that a coreset takes, and in what role."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from lmsstream.errors import DataError, UsageError, listed, unknown
from lmsstream.table.limits import MAX_COLUMNS
from lmsstream.table.options import Options, flag
from lmsstream.table.tokens import require_known_columns


class Kind(StrEnum):
    NUMBER = "number"
    TEXT = "text"
    DATE = "date"
    EMPTY = "empty"
    INDEX = "row index"
    COORDINATE = "coordinate"
    CODES = "codes"  # of periods or categories
    COMPLEX = "complex"
    OTHER = "nested or pickled"


SAVED_INDEX_NAMES = ("Unnamed: 0", "__index_level_0__", "__null_dask_index__")
WEIGHT_ARGUMENT, FOLD_ARGUMENT = "<sample_weight>", "<fold>"  # passed beside a chunk, not in it
SCALING_UNITS = {"%": -2, "‰": -3}  # each stands for this power of ten
Kinds = Mapping[str, Kind]  # a source's columns, in order
_STRONGEST_FIRST = (
    Kind.COMPLEX,
    Kind.NUMBER,
    Kind.OTHER,
    Kind.TEXT,
    Kind.DATE,
    Kind.CODES,
    Kind.COORDINATE,
    Kind.INDEX,
    Kind.EMPTY,
)


@dataclass(frozen=True)
class Schema:
    columns: tuple[str, ...]  # numeric and categorical, in the coreset's order
    categorical: tuple[str, ...] = ()
    weights: str | None = None
    by: str | None = None
    fold_by: str | None = None
    na_values: tuple[str, ...] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)  # with the reason
    units: Mapping[str, str] = field(default_factory=dict)  # that numbers in text were written with
    every_row: bool = False  # even the empty cells under a spreadsheet's last row
    keep_values: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()  # the columns that were given as `y`

    @property
    def numbers(self) -> tuple[str, ...]:
        return tuple(name for name in self.columns if name not in self.categorical)

    @property
    def labels(self) -> tuple[str, ...]:
        named = (*self.categorical, self.by, self.fold_by)
        return tuple(dict.fromkeys(name for name in named if name is not None))

    @property
    def empty(self) -> tuple[str, ...]:
        """Judged on the first rows, so the rest must be watched."""
        return tuple(name for name, reason in self.left_out.items() if reason == Kind.EMPTY)

    @property
    def needed(self) -> tuple[str, ...]:
        weights = () if self.weights is None else (self.weights,)
        return tuple(dict.fromkeys((*self.numbers, *weights, *self.labels, *self.empty)))


def require_same_units(first: Mapping[str, str], other: Mapping[str, str], name: str) -> None:
    """A bare number may be in any unit, but not a percentage: `5` is a hundred times `5%`."""
    for column in first.keys() & other.keys():
        units = {first[column], other[column]}
        if len(units) > 1 and ("" not in units or units & SCALING_UNITS.keys()):
            found, wanted = (
                repr(unit) if unit else "bare numbers" for unit in (other[column], first[column])
            )
            raise DataError(
                f"{name} has column {column!r} in other units: {found}, not {wanted}. Bring them "
                "to one."
            )


def stored_units(units: Mapping[str, str], version: int) -> dict[str, str]:
    """Format 1 holds `5‰` as 5, which must not be mixed with the 0.005 that it is read as."""
    unscaled = {"‰": "‰, unscaled"} if version == 1 else {}
    return {column: unscaled.get(unit, unit) for column, unit in units.items()}


def default_names(count: int) -> tuple[str, ...]:
    check_count(count)
    return tuple(f"x{j}" for j in range(count))


def check_count(count: int) -> None:
    if count > 20 * MAX_COLUMNS:  # so many that not even their names are worth listing
        raise DataError(
            f"The table has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Store it with "
            "fewer, or transpose it if each of its columns is an observation."
        )


def too_many_columns(count: int) -> DataError:
    return DataError(
        f"The table has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Choose some with "
        "--columns, or transpose the table if each of its columns is an observation."
    )


def check_unique(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"More than one column is named {listed(repeated)}. Give each its own name."
        )


def own_names(found: Sequence[str] | None, count: int, options: Options) -> tuple[str, ...]:
    """A table's column names: the user's, else its own, else `x0`, `x1`, ..."""
    if options.names and len(options.names) != count:
        raise UsageError(
            f"--names gives {len(options.names)} names, but there are {count} columns."
        )
    names = options.names or tuple(found or default_names(count))
    check_unique(names)
    return names


def common_kinds(tables: Sequence[tuple[str, Kinds]], options: Options) -> Kinds:
    """The columns of several named tables, matched by name, in the order of the first."""
    found: dict[str, list[Kind]] = {}
    for _, kinds in tables:
        for name, kind in kinds.items():
            found.setdefault(name, []).append(kind)
    merged = {name: min(kinds, key=_STRONGEST_FIRST.index) for name, kinds in found.items()}
    used = choose_schema(merged, options)
    for table, kinds in tables:
        if absent := [name for name in used.needed if name not in kinds and name not in used.empty]:
            raise DataError(
                f"{table} lacks the columns {listed(absent)}, which another source has. "
                "Choose the common ones with --columns or --exclude."
            )
    return merged


def choose_schema(kinds: Kinds, options: Options) -> Schema:
    roles = {
        role: name for role in ("weights", "by", "fold_by") if (name := getattr(options, role))
    }
    for name in (*options.columns, *options.exclude, *options.categorical, *roles.values()):
        if name not in kinds:
            raise unknown("column", name, kinds)
    require_known_columns((*options.na_values, *options.keep_values), kinds)
    for role, name in roles.items():
        if name in (*options.categorical, *options.exclude):
            raise UsageError(f"{name!r} is given to {flag(role)}, so it cannot have another use.")
    if len(set(options.columns)) < len(options.columns):
        raise UsageError("--columns names a column twice.")
    wanted = dict.fromkeys((*(options.columns or kinds), *options.categorical))
    offered = [
        name for name in wanted if name not in options.exclude and name not in roles.values()
    ]
    left_out = {
        name: str(kinds[name])
        for name in offered
        if not options.columns and name not in options.categorical and kinds[name] != Kind.NUMBER
    }
    columns = tuple(name for name in offered if name not in left_out)
    categorical = tuple(name for name in columns if name in options.categorical)
    schema = Schema(
        columns,
        categorical,
        options.weights,
        options.by,
        options.fold_by,
        options.na_values,
        left_out,
        keep_values=options.keep_values,
    )
    _check_kinds(schema, kinds)
    return schema


def _check_kinds(schema: Schema, kinds: Kinds) -> None:
    for name in (*schema.needed, *schema.left_out):
        if kinds[name] == Kind.COMPLEX:
            raise DataError(f"Column {name!r} holds complex numbers. Leave it out with --exclude.")
    for name in schema.needed:
        if kinds[name] == Kind.OTHER:
            raise DataError(f"Column {name!r} is nested or pickled, and is never opened.")
        if kinds[name] == Kind.DATE and name not in schema.labels:
            raise DataError(f"Column {name!r} holds dates. Convert it to numbers or leave it out.")
    if not schema.columns:
        found = ", ".join(f"{name!r} ({why})" for name, why in list(schema.left_out.items())[:12])
        raise DataError(
            f"There is no numeric column{'; left out: ' + found if found else ''}. For a text "
            "file, check --delimiter, --decimal and --skip-rows."
        )
    if len(schema.columns) > MAX_COLUMNS:
        raise too_many_columns(len(schema.columns))
