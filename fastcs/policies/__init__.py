"""Bandit policies. `NAMED` lists those that are built from `dim=`, `norm_bound=` and `delta=`."""

from fastcs.policies.base import Policy
from fastcs.policies.custom import Jitted
from fastcs.policies.ecolog import AdaOFUECOLog
from fastcs.policies.guarded import Guarded
from fastcs.policies.laplace import BayesUCB, Greedy, Thompson
from fastcs.policies.mlogb import MLogB
from fastcs.policies.mnl_ucb import MNLUCB, MNLUCBPlus
from fastcs.policies.ofulog import OFULog, OFULogR
from fastcs.policies.optimistic import OFUGLB, OFUL, OFULogPlus, Optimistic
from fastcs.policies.per_action import PerAction
from fastcs.policies.uniform import Uniform

NAMED = (
    Guarded,
    OFULogPlus,
    OFUGLB,
    OFUL,
    OFULog,
    OFULogR,
    AdaOFUECOLog,
    MNLUCBPlus,
    MNLUCB,
    MLogB,
    BayesUCB,
    Thompson,
    Greedy,
    Uniform,
)

__all__ = [
    "MNLUCB",
    "NAMED",
    "OFUGLB",
    "OFUL",
    "AdaOFUECOLog",
    "BayesUCB",
    "Greedy",
    "Guarded",
    "Jitted",
    "MLogB",
    "MNLUCBPlus",
    "OFULog",
    "OFULogPlus",
    "OFULogR",
    "Optimistic",
    "PerAction",
    "Policy",
    "Thompson",
    "Uniform",
]
