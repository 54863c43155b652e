"""A sensitivity curve over imputations: each point pools the points of every imputation's own curve."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from modelspec.inference.effects.sensitivity import Tracer, _Point
from modelspec.pooling.tables import on_scale


class PooledTracer(Tracer):
    """Its θ is that of all the `tracers`, end to end. The traced quantity is pooled on `scale`."""

    def __init__(self, tracers: Sequence[Tracer], scale: str, level: float, residual: float) -> None:
        first = tracers[0]
        super().__init__(first.estimate, first.read, first.null, first.nonrespondents)
        self.tracers, self.scale, self.level, self.residual = tracers, scale, level, residual
        ends = np.cumsum([0, *(len(tracer.estimate.point) for tracer in tracers)])
        self.parts = list(map(slice, ends[:-1], ends[1:], strict=True))

    def _pooled(self, points: Sequence[_Point]) -> _Point:
        """It has no estimate if any imputation's has none."""
        found = np.array([(p.estimate, p.se, p.lower + self.null, p.upper + self.null) for p in points])
        columns = on_scale(self.scale, found.T[..., None], self.level, self.residual)
        implied = float(np.mean([point.nonrespondents for point in points]))
        estimate, se, lower, upper = (float(columns[name][0]) for name in ("estimate", "se", "lower", "upper"))
        theta = np.concatenate([point.theta for point in points])
        return _Point(points[0].value, theta, estimate, se, lower - self.null, upper - self.null, implied)

    @cached_property
    def origin(self) -> _Point:
        """The pooled fit itself."""
        return self._pooled([tracer.origin for tracer in self.tracers])

    def _at(self, value: float, near: _Point, *, passing: bool = False) -> _Point:
        def own(part: slice) -> _Point:
            previous = near.previous and replace(near.previous, theta=near.previous.theta[part], previous=None)
            return replace(near, theta=near.theta[part], previous=previous)

        points = [tracer._at(value, own(part)) for tracer, part in zip(self.tracers, self.parts, strict=True)]
        return replace(self._pooled(points), previous=near if near.found else None)
