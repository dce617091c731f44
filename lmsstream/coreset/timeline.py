"""What a pass that forgets keeps in its tree: a node for each step that may still be needed.

Nothing is ever subtracted. A step that is dropped takes with it its rows, its levels and groups,
its ranges and its counts of gaps, and the coreset is joined anew from the steps that are left.
"""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from lmsstream.adding import added
from lmsstream.coreset.clock import Clock
from lmsstream.coreset.fading import first_steps
from lmsstream.coreset.node import Needs, Node, Room
from lmsstream.coreset.steps import Joiner, Step
from lmsstream.frozen import Frozen
from lmsstream.table.forgetting import Forgetting
from lmsstream.table.identity import Trace
from lmsstream.table.marks import Extents
from lmsstream.table.spec import Spec
from lmsstream.table.splitting import PartKey


@dataclass(frozen=True, eq=False)
class Timeline(Frozen):
    rest: Node  # without parts: the count and traces of all the rows, and those that have no time
    clock: Clock = field(default_factory=Clock)
    steps: tuple[Step, ...] = ()  # those of the clock

    @property
    def spec(self) -> Spec:
        return self.rest.spec

    @property
    def forgetting(self) -> Forgetting:
        assert self.spec.forgetting
        return self.spec.forgetting

    @property
    def n_read(self) -> int:
        return self.rest.n_read

    @property
    def traces(self) -> Mapping[int, Trace]:
        return self.rest.traces

    @property
    def room(self) -> Room | None:
        return self.rest.room

    @property
    def every_key(self) -> tuple[PartKey, ...]:
        return tuple({key: None for step in self.steps for key in step.node.every_key})

    @functools.cached_property
    def every_extent(self) -> Extents:
        extents = (step.node.every_extent for step in self.steps)
        return functools.reduce(added, extents, self.rest.extents)

    def labels_of(self, column: str) -> Collection[str]:
        return {label for step in self.steps for label in step.node.labels_of(column)}

    @property
    def nbytes(self) -> int:
        return sum(step.node.nbytes for step in self.steps)

    def within_room(self) -> "Timeline":
        if self.room:
            self.room(Needs(step_bytes=self.nbytes))
        return self

    def join(self, later: "Timeline") -> "Timeline":
        clock = self.clock.join(later.clock, self.forgetting)
        steps = {step.number: step for step in self.on(clock).steps}
        for step in later.on(clock).steps:
            node = step.node
            if node.spec.columns != self.spec.columns:  # a join puts them in the first one's order
                node = Node.empty(self.spec).join(node)
            moved = Step(step.number, self.n_read + step.start, node)
            held = steps.get(step.number)
            steps[step.number] = Step.joined([held, moved]) if held else moved
        in_order = tuple(steps[number] for number in clock.steps.tolist())
        return Timeline(self.rest.join(later.rest), clock, in_order).within_room()

    def on(self, clock: Clock) -> "Timeline":
        """Take another clock, and keep no step before its oldest."""
        oldest = int(clock.steps[0]) if len(clock.steps) else None
        kept = (own for own in self.steps if oldest is not None and own.number >= oldest)
        return Timeline(self.rest, clock, tuple(kept))

    def under(self, spec: Spec) -> "Timeline":
        return dataclasses.replace(self, rest=self.rest.under(spec))

    def finished(self) -> "Timeline":
        return Timeline(self.rest.without_notes(), self.clock.judged(), self.steps)

    def total(self, joiner: Joiner | None = None) -> Node:
        """Give the node of the rows that count now, with the weights that they have now."""
        rest, forgetting = self.rest, self.forgetting
        if not self.steps:
            return rest
        stretch = self.clock.stretch(forgetting)
        steps = [step for step in self.steps if stretch.first <= step.number <= stretch.last]
        if forgetting.half_life and (since := first_steps(steps, forgetting)):
            stretch = dataclasses.replace(stretch, since=since)
            steps = list(filter(None, (_without_faded(step, since) for step in steps)))
        if not steps:
            return dataclasses.replace(rest, stretch=stretch)
        whole = (joiner or Joiner())(steps, forgetting.n_steps)
        node = whole.seen_from(stretch.latest)
        node = node.with_each_parts(lambda parts: parts.stacked([parts], [whole.start]))
        return dataclasses.replace(
            node,
            spec=rest.spec,
            n_read=rest.n_read,
            dropped=node.dropped + rest.dropped,
            extents=added(node.extents, rest.extents),
            traces=rest.traces,
            stretch=stretch,
        )


def _without_faded(step: Step, since: dict[str, int]) -> Step | None:
    groups = {key.group for key in step.node.every_key}
    kept = {group for group in groups if since.get(group, step.number) <= step.number}
    if step.number < since.get("", step.number) or (groups and not kept):
        return None
    if kept == groups:
        return step
    node = dataclasses.replace(step.node.of_groups(kept), has_wider_extents=True)
    return dataclasses.replace(step, node=node)


def settled(timelines: Sequence[Timeline], earlier: Clock) -> tuple[Timeline, ...]:
    """These are all of a pass so far. Count their late rows, and drop the steps that are past."""
    clocks = []
    for own in timelines:
        clocks.append(own.clock.after(earlier, own.forgetting).judged())
        earlier = earlier.join(clocks[-1], own.forgetting)
    oldest = earlier.oldest_needed(timelines[0].forgetting)
    return tuple(own.on(clock.since(oldest)) for own, clock in zip(timelines, clocks, strict=True))


Kept = Node | Timeline  # what a pass or a stream has of its rows
