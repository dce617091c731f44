"""The library's messages name Python's keywords. Here they become the flags that a user types."""

import ast
import re
import shlex
from collections.abc import Collection

_QUOTED = r"""(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")"""
# Text in quotes or on a line set in is the user's own, so it is matched only to be passed over.
_KEYWORD = re.compile(rf"""\n    .*|(?<!\w){_QUOTED}|`(\w+)(?:=((?:{_QUOTED}|[^`'"\n])+))?`""")


def as_flags(message: str, flags: Collection[str]) -> str:
    """Turn `folds=5` to --folds 5, `header=False` to --no-header, and a list to repeated flags."""

    def spelt(found: re.Match[str]) -> str:
        name = (found[1] or "").replace("_", "-")
        flag = f"--no-{name}" if found[2] == "False" else f"--{name}"
        if flag not in flags:
            return found[0]
        if found[2] in (None, "True", "False"):
            return flag
        try:
            value = ast.literal_eval(found[2])
        except (ValueError, SyntaxError):  # a placeholder, such as COLUMN
            return f"{flag} {found[2]}"
        values = value if isinstance(value, list) else [value]
        return " ".join(f"{flag} {shlex.quote(str(own))}" for own in values)

    return _KEYWORD.sub(spelt, message)
