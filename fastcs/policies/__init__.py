"""Bandit policies, one a file."""

from fastcs.policies.custom import Jitted

__all__ = ["Jitted"]
