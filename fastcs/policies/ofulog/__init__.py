"""OFULog and its convex relaxation OFULog-r (Abeille, Faury and Calauzenes).

Z is the loss plus lam |theta|^2 / 2, with a ridge lam that grows with the rows.
"""

from fastcs.policies.ofulog.nonconvex import OFULog
from fastcs.policies.ofulog.relaxed import OFULogR

__all__ = ["OFULog", "OFULogR"]
