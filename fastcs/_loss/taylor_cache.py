"""Taylor models around the edge of a set that is too wide for one, made where scans prove to recur."""

import math

import numpy as np

from fastcs._loss.taylor import Taylor
from fastcs._math.envelope import Envelope, clear, enter, enter_point, nearest
from fastcs._math.linalg import copy
from fastcs._numba import Indices, State, Vector, inline, method
from fastcs._numba.lanes import row

_MEMORY, _GROUPS, _MEMBERS = 2**25, 256, 8  # at most this many bytes, groups, and models in a group
_IDLE = 0.25  # keeping a model up over this share of the rows costs about one scan


class TaylorCache(State):
    """A scan marks a site. Once more scans near a group's sites have cost as much as its models would, they are made.

    None of this enters a proof: a model's error bars hold wherever it is read.
    """

    models: Taylor
    places: Envelope  # the centres of the models,
    sites: Envelope  # and of those not yet made
    used: Indices  # the number of rows when each was last wanted,
    pruned: int  # and when the idle ones were last dropped
    next: int  # the slot for the next site; at the start of a group, any empty group will do

    def __init__(self, central: Taylor) -> None:
        room = _MEMORY // central.moments.nbytes
        members = max(1, min(_MEMBERS, room // 32))
        groups = max(1, min(_GROUPS, room // members))
        self.models, self.used = Taylor(central.scan, central.order, groups, members), np.zeros(groups * members, int)
        self.places, self.sites = (Envelope(central.scan.coordinates.history.dim, groups * members) for _ in range(2))

    @method
    def clear(self) -> None:
        clear(self.places)
        clear(self.sites)
        self.next = 0

    @method
    def find(self, point: Vector) -> int:
        """The slot of the nearest model, or -1."""
        rows = self.models.scan.coordinates.history.size
        if rows > (1 + _IDLE / 3) * self.pruned:
            self.prune(rows)
        return nearest(self.places, point)[0]

    @method
    def miss(self, point: Vector, near: float) -> None:
        """Note a scan that a model within the distance `near` would probably have saved."""
        models, rows = self.models, self.models.scan.coordinates.history.size
        slot, gap = nearest(self.sites, point)
        if not gap <= near:
            self.mark(point, rows)
        elif self.used[slot] < rows:  # a solve's own later steps are no sign that it will recur
            group, self.used[slot] = slot // models.members, rows
            if models.afford(group):
                models.tabulate(slot)
                for member in range(group * models.members, (group + 1) * models.members):
                    enter(self.places, member, row(models.centres, member), self.sites.heights[member])
                    self.sites.heights[member], self.used[member] = -math.inf, rows
                self.next = 0 if self.next // models.members == group else self.next

    @method
    def mark(self, point: Vector, rows: int) -> None:
        """Add a site, if there is room."""
        members = self.models.members
        if self.next % members == 0:
            self.next = 0
            while occupied(self.places, self.next, members) or occupied(self.sites, self.next, members):
                self.next += members
                if self.next == len(self.used):
                    return
            for slot in range(self.next, self.next + members):
                self.models.plant(slot, point)
        copy(row(self.models.centres, self.next), point)
        enter_point(self.sites, self.next, point)
        self.used[self.next], self.next = rows, self.next + 1

    @method
    def prune(self, rows: int) -> None:
        """Drop what has been idle, and move the last models into the gaps, since a group is kept up as a whole."""
        models, places, members = self.models, self.places, self.models.members
        self.pruned, gap, last = rows, 0, places.filled - 1
        for slot in range(self.sites.filled):
            if self.used[slot] < (1 - _IDLE) * rows:
                places.heights[slot] = self.sites.heights[slot] = -math.inf
        while gap // members < last // members:
            if places.heights[gap] > -math.inf or not occupied(places, gap - gap % members, members):
                gap += 1
            elif places.heights[last] == -math.inf:
                last -= 1
            else:
                models.move(last, gap)
                enter_point(places, gap, row(models.centres, gap))
                places.heights[last], self.used[gap] = -math.inf, self.used[last]
        places.filled = last + 1


@inline
def occupied(envelope: Envelope, first: int, count: int) -> bool:
    result = False
    for slot in range(first, first + count):
        result |= envelope.heights[slot] > -math.inf
    return result
