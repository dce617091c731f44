"""A timeline in a coreset's file, from which the coreset goes on. See docs/file-format.md."""

import dataclasses
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lmsstream.coreset.clock import Clock
from lmsstream.coreset.node import Node
from lmsstream.coreset.packing import pack
from lmsstream.coreset.parts import Arrays
from lmsstream.coreset.steps import Step
from lmsstream.coreset.timeline import Timeline
from lmsstream.errors import require
from lmsstream.table.dropped import Dropped
from lmsstream.table.marks import Extent
from lmsstream.table.spec import Spec

_LAST_STEP = 2**53
# A service saves most steps again and again, and their last eliminations are dear.
_FINISHED: weakref.WeakKeyDictionary[Node, Node] = weakref.WeakKeyDictionary()


def pack_timeline(timeline: Timeline) -> tuple[dict[str, Any], Arrays]:
    clock, rest = timeline.clock, timeline.rest
    entries = []
    arrays: Arrays = {}
    for place, step in enumerate(timeline.steps):
        if step.node not in _FINISHED:
            _FINISHED[step.node] = step.node.finished()
        meta, own = pack(_FINISHED[step.node])
        timing = {"count": int(clock.counts[place]), "latest": float(clock.latest[place])}
        entries.append({"number": step.number, "start": step.start, **timing, **meta})
        arrays |= {f"step{place}_{name}": array for name, array in own.items()}
    extents = {name: extent.to_json() for name, extent in rest.extents.items()}
    stored: dict[str, Any] = {
        "steps": entries,
        "arrivals": clock.arrivals.tolist(),
        "extents": extents,
    }
    stored |= {"anchor": clock.anchor, "n_given_up": clock.n_given_up}
    return {"timeline": stored | rest.dropped.to_json()}, arrays


def unpack_timeline(
    meta: Mapping[str, Any],
    arrays: Arrays,
    total: Node,
    checked_node: Callable[[Mapping[str, Any], Arrays, Spec], Node],
) -> Timeline:
    stored = meta["timeline"]
    entries = stored["steps"]
    each: list[Arrays] = [{} for _ in entries]
    for name in filter(lambda name: name.startswith("step"), arrays):
        place, _, key = name.removeprefix("step").partition("_")
        each[int(place)][key] = arrays[name]
    steps = []
    for entry, own in zip(entries, each, strict=True):
        node = checked_node(entry, own, total.spec)
        steps.append(Step(int(entry["number"]), int(entry["start"]), node))
        require(
            0 <= steps[-1].start <= total.n_read - node.n_read, "a step's index is out of range"
        )
    numbers, counts = (np.array([own[k] for own in entries], np.int64) for k in ("number", "count"))
    latest = np.array([own["latest"] for own in entries], np.float64)
    is_in_order = (np.diff(numbers) > 0).all() and (np.abs(numbers) < _LAST_STEP).all()
    require(entries and is_in_order and (counts > 0).all(), "its steps are out of order")
    forgetting = total.spec.forgetting
    if not (forgetting and total.stretch):
        raise ValueError("it has steps, but no window or half-life")
    require(np.array_equal(forgetting.steps_of(latest), numbers), "a step has another's time")
    arrivals = np.array(list(map(int, stored["arrivals"])), np.int64)
    anchor = int(stored["anchor"])
    require(anchor <= numbers[-1], "its steps are out of order")
    rest = dataclasses.replace(
        Node.empty(total.spec),
        n_read=total.n_read,
        dropped=Dropped.from_json(stored),
        extents={name: Extent.from_json(*own) for name, own in stored["extents"].items()},
    )
    clock = Clock(
        numbers, counts, latest, arrivals, anchor, total.stretch.n_late, int(stored["n_given_up"])
    )
    return Timeline(rest, clock, tuple(steps))
