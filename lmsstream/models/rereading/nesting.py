"""Whether each level of a factor lies within one cluster."""

from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Ints
from lmsstream.frozen import Frozen
from lmsstream.kernel.keys import numbered


@dataclass(frozen=True, eq=False)
class Nesting(Frozen):
    """It has each level's cluster, until a level is met in two."""

    levels: Ints
    clusters: Ints
    holds: bool = True

    @classmethod
    def settled(cls, holds: bool) -> "Nesting":
        return cls(np.empty(0, np.int64), np.empty(0, np.int64), holds)

    @classmethod
    def of(cls, levels: Ints, clusters: Ints) -> "Nesting":
        distinct, places = numbered(levels)
        owners = np.empty(len(distinct), np.int64)
        owners[places] = clusters
        return cls(distinct, owners) if (owners[places] == clusters).all() else cls.settled(False)

    def __add__(self, other: "Nesting") -> "Nesting":
        if not (self.holds and other.holds):
            return Nesting.settled(False)
        return Nesting.of(np.r_[self.levels, other.levels], np.r_[self.clusters, other.clusters])
