"""What a coreset that forgets must say of rows whose times are out of line."""

import logging

from lmsstream.coreset.node import Node
from lmsstream.errors import plural


class Notices:
    """It speaks only of what is new, as a stream or a service is asked again and again."""

    def __init__(self) -> None:
        self._n_ahead = self._n_late = self._n_leading = 0

    def give(self, node: Node) -> None:
        stretch = node.stretch
        if not stretch:
            return
        said = []
        if stretch.n_ahead > self._n_ahead:
            said.append(
                f"Held aside, as far ahead of the others: {plural(stretch.n_ahead, 'row')}. If "
                "more go on from there, the coreset follows them."
            )
        if stretch.n_leading and not self._n_leading:
            said.append(f"The time has leapt ahead on only {plural(stretch.n_leading, 'row')}.")
        if stretch.n_late > 2 * self._n_late:  # a feed that is always a little late fills no log
            rows = plural(stretch.n_late, "row")
            said.append(f"Too late, as older than the window when they came: {rows}.")
            self._n_late = stretch.n_late
        self._n_ahead, self._n_leading = stretch.n_ahead, stretch.n_leading
        if said:
            latest = stretch.described(node.spec)["latest"]
            logging.getLogger("lmsstream").warning("%s The time is now %s.", " ".join(said), latest)
