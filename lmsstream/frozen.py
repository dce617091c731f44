"""Dataclasses whose arrays and mappings cannot be edited in place either."""

from typing import Any

import numpy as np
from immutabledict import immutabledict

_EDITABLE = frozenset([np.ndarray, dict, list])


class Frozen:
    """A base for frozen dataclasses. It takes over the arrays that it is given."""

    def __post_init__(self) -> None:
        fields = vars(self)
        for name, value in fields.items():
            if type(value) in _EDITABLE:
                fields[name] = frozen(value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickling and copying make arrays writeable again."""
        vars(self).update({name: frozen(value) for name, value in state.items()})


def frozen(value: Any) -> Any:
    if type(value) is np.ndarray:
        value = value if value.flags.aligned else value.copy()  # as one from a worker may not be
        value.setflags(write=False)
    elif type(value) is dict:
        return immutabledict({key: frozen(item) for key, item in value.items()})
    elif type(value) is list:
        return tuple(value)
    return value
