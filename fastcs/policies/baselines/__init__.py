"""The published baselines of the GLM bandit literature, one a file. docs/baselines.md gives their formulas.

Most are an estimator (`_fit`, `_online`), a matrix (`_design`) and a radius.
"""

from fastcs.policies.baselines.emk import EMK
from fastcs.policies.baselines.evill import EVILL
from fastcs.policies.baselines.glb_omd import GLBOMD
from fastcs.policies.baselines.glm_ucb import GLMUCB, LogUCB1
from fastcs.policies.baselines.gloc import GLOC
from fastcs.policies.baselines.ol2m import OL2M
from fastcs.policies.baselines.rs_glincb import RSGLinCB
from fastcs.policies.baselines.square_cb import SquareCB

__all__ = ["EMK", "EVILL", "GLBOMD", "GLMUCB", "GLOC", "OL2M", "LogUCB1", "RSGLinCB", "SquareCB"]
