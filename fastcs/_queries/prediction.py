"""Mean outcomes, and bounds on them."""

import numpy as np

from fastcs._queries.batch import BLOCK, Batch
from fastcs._queries.faults import RowChecks
from fastcs._queries.queries import Queries
from fastcs.components.learner import Learner
from fastcs.families import Family


def predict(queries: Queries, family: Family, batch: Batch) -> np.ndarray:
    """The means at the estimate, their lower bounds and their upper bounds. A mean rises with each of its contrasts."""
    dim, contrasts = queries.region.stream.dim, family._contrasts()
    anyone = Learner(dim, family.outcomes)  # no rule limits the rows or the options of a prediction
    anyone.options = "weights", "offset"
    family._allow(anyone)
    anyone.lowest, checks, estimate = min(anyone.lowest, 0.0), RowChecks(anyone), np.empty(queries.size)
    queries.estimate(estimate)
    parts, height = [], max(1, BLOCK // (contrasts.size * dim))
    for start in range(0, max(batch.size, 1), height):
        rows, zeros, options = batch[start : start + height]
        checks.batch(rows, zeros, options, start)
        directions = np.einsum("...k,nd->n...kd", contrasts, rows).reshape(-1, queries.size)
        z = np.empty((3, len(directions)))
        z[0] = directions @ estimate
        queries.intervals(np.ascontiguousarray(directions), z[1], z[2])
        z = z.reshape(3, len(rows), *contrasts.shape[:-1])
        if len(options) and contrasts.ndim == 1:
            _, offset, trials, exposure = options.T
            size = trials * exposure
            parts.append(size * np.where(size > 0, family.mean(z + offset), 0.0))
        else:
            parts.append(family.mean(z))
    return np.concatenate(parts, axis=1)
