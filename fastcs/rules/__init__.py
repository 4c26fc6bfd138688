"""Rules: how high the loss may rise within a confidence set. One a file."""

from fastcs.rules.base import Rule
from fastcs.rules.ewa import EWA
from fastcs.rules.ewa_ellipsoid import EWAEllipsoid
from fastcs.rules.forecaster import Forecaster
from fastcs.rules.mixture import Mixture
from fastcs.rules.ofuglb import OFUGLB
from fastcs.rules.oful import OFUL
from fastcs.rules.r2cs import R2CS
from fastcs.rules.vaw import VAW

RULES: tuple[type[Rule], ...] = (Mixture, R2CS, OFUGLB, EWA, EWAEllipsoid, VAW, OFUL, Forecaster)

__all__ = ["EWA", "OFUGLB", "OFUL", "R2CS", "RULES", "VAW", "EWAEllipsoid", "Forecaster", "Mixture", "Rule"]
