"""Playing a policy through a log."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcs import _checks
from fastcs._chunks import chunks
from fastcs._queries.diagnostics import ModelWarning
from fastcs.families import Family, Logistic
from fastcs.policies.base import Policy
from fastcs.policies.custom import adapt
from fastcs.simulation.admission import check_norms, check_outcomes
from fastcs.simulation.environment import REPLAYED_POLICY, THINNING, stream
from fastcs.simulation.offline.bounds import exceeds_one
from fastcs.simulation.offline.log import Log, require
from fastcs.simulation.offline.loop import LogLoop
from fastcs.simulation.offline.trials import trial_of
from fastcs.simulation.offline.value import Replay
from fastcs.simulation.run import player

_VAST = 1e12  # a family's limit beyond this is one of the arithmetic, and no bound on a reward
_FALSE_ALARM = 1e-6  # the chance of a warning about true propensities


def replay(
    policy: Any,
    offered: Any,
    choices: ArrayLike,
    outcomes: ArrayLike,
    *,
    propensities: ArrayLike | None = None,
    delta: float = 0.05,
    bounds: tuple[float, float] | None = None,
    thin: bool = True,
    family: Family | None = None,
    rewards: ArrayLike | None = None,
    seed: int = 0,
) -> Replay:
    """Estimate a policy's mean reward from logged choices. A copy of it learns from the rows where it agrees with them.

    Parameters
    ----------
    policy : Policy, Jitted, or any object with `select(arms)` and `update(x, y)`
        It is left unchanged. It must not have seen these rows.
    offered : (rows, arms, dim) array, list of matrices, or (arms, dim) if they never change
        The arms of each row of the log, in its order. For `PerAction`, a matrix holds one context for each row.
    choices : (rows,) array
        The index of the arm that was played.
    outcomes : (rows,) array
        What followed.
    propensities : (rows,) array or float, optional
        The chance with which the logged arm was chosen. By default, all of a row's arms had the same chance.
    delta : float
        The chance that the interval ever misses.
    bounds : (float, float), optional
        The least and greatest reward possible, known beforehand. By default, the family's. Poisson and Gaussian
        outcomes have no greatest, so they need this for a finite interval.
    thin : bool
        Learn from a matched row only with the chance (least propensity so far) / (its own), so that the policy meets
        rows as it would online. With False it learns from every match, and so more from the arms that the log favours.
    family : Family, optional
        That of the outcomes. By default the policy's, or `Logistic()` for your own policy.
    rewards : (classes,) array or dict, optional
        For the multinomial family, what each class pays. By default, as the policy has it.
    seed : int
        Of the policy's random numbers, and of the thinning.

    Returns
    -------
    Replay
        With `estimate`, `interval` and `matched`.

    Examples
    --------
    >>> import fastcs
    >>> value = fastcs.replay(fastcs.policies.Greedy(dim=2), [[1, 0], [0, 1]], [0, 1] * 500, [0, 1] * 500)
    >>> value.matched, value.interval[0] > 0.95
    (501, True)
    """
    delta, seed = _checks.delta(delta), _checks.seed(seed)
    if family is None:
        family = policy.family if isinstance(policy, Policy) else Logistic()
    _checks.instance("family", family, Family, "a family such as Logistic()")
    log = Log(policy, family, offered, choices, outcomes, propensities)
    template = adapt("policy", policy, family, dim := log.arms.rows.shape[1])
    if template.dim != dim:
        raise ValueError(f"offered has arms of {dim} numbers, but the policy has dim={template.dim}")
    check_outcomes("the policy", template, family)
    check_norms("the policy", template, log.arms, "offered")
    paid = family.rewards(template._settings().get("rewards") if rewards is None else rewards)
    earned = log.outcomes if paid is None else paid[log.outcomes.astype(int)]
    least, most = _range(bounds, family, paid)
    require("rewards", earned, (least <= earned) & (earned <= most), f"within the bounds ({least:g}, {most:g})")

    lessons = np.where(_kept(log.propensities, seed), log.choices, -1) if thin else log.choices
    copy = player(template, stream(seed, 0, REPLAYED_POLICY), np.zeros(0))
    loop = LogLoop(trial_of(copy._agent), log.source(), lessons, log.outcomes)
    for part in chunks(len(lessons)):
        loop.advance(part.start, part.stop)
    value = Replay(log, earned, loop.choices, int(np.sum(loop.choices == lessons)), (least, most), delta)
    if count := copy._agent.unsettled:
        warnings.warn(f"{count} choices of the policy rest on a solve that did not converge", RuntimeWarning, 2)
    if exceeds_one(value._weights, _FALSE_ALARM):
        fault = "the log is not uniform: pass propensities=" if propensities is None else "they are wrong"
        found = "the policy agrees with the log more often than the propensities allow"
        warnings.warn(f"{found}, so {fault}. The interval does not hold", ModelWarning, 2)
    return value


def _range(bounds: Any, family: Family, paid: np.ndarray | None) -> tuple[float, float]:
    if bounds is not None:
        ends = _checks.finite("bounds", bounds)
        if ends.shape != (2,) or not ends[0] < ends[1]:
            raise ValueError(f"bounds must be the least and the greatest reward, in that order, not {bounds!r}")
        return float(ends[0]), float(ends[1])
    least, most = family.outcomes[:2] if paid is None else (paid.min(), paid.max())
    return float(least) if least > -_VAST else -math.inf, float(most) if most < _VAST else math.inf


def _kept(propensities: np.ndarray, seed: int) -> np.ndarray:
    """Rejection sampling: whichever arm the policy chooses, it then has the same chance to learn from the row."""
    uniforms = np.random.default_rng(stream(seed, 0, THINNING)).random(len(propensities))
    return uniforms * propensities <= np.minimum.accumulate(propensities)
