"""Bandit policies. `NAMED` lists those that are built from `dim=`, `norm_bound=` and `delta=`."""

from fastcs.policies.base import Policy
from fastcs.policies.baselines import EMK, EVILL, GLBOMD, GLMUCB, GLOC, OL2M, LogUCB1, RSGLinCB, SquareCB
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
    EMK,
    GLBOMD,
    RSGLinCB,
    GLMUCB,
    LogUCB1,
    GLOC,
    OL2M,
    EVILL,
    SquareCB,
    MNLUCBPlus,
    MNLUCB,
    MLogB,
    BayesUCB,
    Thompson,
    Greedy,
    Uniform,
)

__all__ = [
    "EMK",
    "EVILL",
    "GLBOMD",
    "GLMUCB",
    "GLOC",
    "MNLUCB",
    "NAMED",
    "OFUGLB",
    "OFUL",
    "OL2M",
    "AdaOFUECOLog",
    "BayesUCB",
    "Greedy",
    "Guarded",
    "Jitted",
    "LogUCB1",
    "MLogB",
    "MNLUCBPlus",
    "OFULog",
    "OFULogPlus",
    "OFULogR",
    "Optimistic",
    "PerAction",
    "Policy",
    "RSGLinCB",
    "SquareCB",
    "Thompson",
    "Uniform",
]
