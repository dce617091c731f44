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
from lmsstream.coreset.node import Needs, Node, Room
from lmsstream.coreset.steps import Joiner, Step
from lmsstream.coreset.stretch import Stretch
from lmsstream.frozen import Frozen
from lmsstream.table.forgetting import QUIET, Forgetting
from lmsstream.table.identity import Trace
from lmsstream.table.marks import Extents
from lmsstream.table.spec import Spec
from lmsstream.table.splitting import PartKey
from lmsstream.table.times import require_unix_time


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
        """Take another clock, and keep only the steps that it has."""
        numbers = set(clock.steps.tolist())
        return Timeline(self.rest, clock, tuple(own for own in self.steps if own.number in numbers))

    def of_groups(self, groups: Collection[str]) -> "Timeline":
        steps = (dataclasses.replace(own, node=own.node.of_groups(groups)) for own in self.steps)
        return dataclasses.replace(self, steps=tuple(steps))

    def within(self, stretch: Stretch) -> list[Step]:
        inside = (own for own in self.steps if stretch.first <= own.number <= stretch.last)
        return list(filter(None, (_without(own, stretch.quiet) for own in inside)))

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
        require_unix_time(stretch.latest, rest.spec)
        steps = self.within(stretch)
        if quiet := _quiet_groups(steps, stretch.last, forgetting):
            stretch = dataclasses.replace(stretch, quiet=quiet)
            steps = self.within(stretch)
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


def _quiet_groups(steps: Sequence[Step], last: int, forgetting: Forgetting) -> tuple[str, ...]:
    """Under a half-life they leave whole, before their oldest rows would be dropped."""
    oldest = last - forgetting.steps_in(QUIET)
    if not forgetting.half_life or steps[0].number > oldest:
        return ()
    newest = {key.group: step.number for step in steps for key in step.node.every_key}
    return tuple(sorted(group for group, number in newest.items() if number <= oldest))


def _without(step: Step, quiet: Collection[str]) -> Step | None:
    groups = {key.group for key in step.node.every_key} if quiet else set()
    if groups.isdisjoint(quiet):
        return step
    if not (kept := groups.difference(quiet)):
        return None
    node = dataclasses.replace(step.node.of_groups(kept), has_wider_extents=True)
    return dataclasses.replace(step, node=node)


def settled(timelines: Sequence[Timeline], earlier: Clock) -> tuple[Timeline, ...]:
    """These are all of a pass so far. Count their late rows, and drop the steps that are past."""
    clocks = []
    for own in timelines:
        clocks.append(own.clock.after(earlier, own.forgetting).judged())
        earlier = earlier.join(clocks[-1], own.forgetting)
    if (time := earlier.anchored_at) is not None:  # a long pass need not end to be refused
        require_unix_time(time, timelines[0].spec)
    oldest = earlier.anchor - timelines[0].forgetting.n_steps
    pruned = (clock.only(clock.steps > oldest) for clock in clocks)
    return tuple(map(Timeline.on, timelines, pruned))


Kept = Node | Timeline  # what a pass or a stream has of its rows
