"""Bandit policies. `NAMED` lists those that are built from `dim=`, `norm_bound=` and `delta=`."""

from fastcs.policies.base import Policy
from fastcs.policies.custom import Jitted
from fastcs.policies.optimistic import OFUGLB, OFUL, OFULogPlus, Optimistic

NAMED = (OFULogPlus, OFUGLB, OFUL)

__all__ = ["NAMED", "OFUGLB", "OFUL", "Jitted", "OFULogPlus", "Optimistic", "Policy"]
