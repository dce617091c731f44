"""The units that numbers are written with in text, such as `kg` or `%`."""

from collections.abc import Mapping

from lmsstream.errors import DataError
from lmsstream.table.columns import texts

SCALING_UNITS = {"%": -2, "‰": -3}  # each stands for this power of ten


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
    texts(list(units.values()))
    unscaled = {"‰": "‰, unscaled"} if version == 1 else {}
    return {column: unscaled.get(unit, unit) for column, unit in units.items()}
