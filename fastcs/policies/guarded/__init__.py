"""Any policy's proposals, played for as long as a bound on their regret stays within a budget. See docs/guarded.md."""

from fastcs.policies.guarded.policy import Guarded

__all__ = ["Guarded"]
