"""Loading formulaic's parser without the rest of its package."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from lmsstream.forks import Lock

_lock = Lock()
_parser_modules: dict[str, ModuleType] = {}


@contextlib.contextmanager
def formulaic_parser() -> Iterator[Any]:
    """Give `formulaic.parser`, and leave `sys.modules` as it was.

    The package's own `__init__` imports pandas and SciPy, which the parser does not use, and which
    take as long as a pass over 20M rows. So the parser is loaded under an empty package.
    """
    with _lock.held:
        if "formulaic" in sys.modules:
            yield importlib.import_module("formulaic.parser")
            return
        found = importlib.util.find_spec("formulaic")
        assert found
        sys.modules.update(_parser_modules or {"formulaic": importlib.util.module_from_spec(found)})
        try:
            yield importlib.import_module("formulaic.parser")
        finally:
            for name in [name for name in list(sys.modules) if name.split(".")[0] == "formulaic"]:
                _parser_modules[name] = sys.modules.pop(name)
