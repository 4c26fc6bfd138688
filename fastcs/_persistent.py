"""Pickles of format 1 look for these two names here."""

from fastcs._saving.format1 import rebuild
from fastcs._saving.objects import Contents

__all__ = ["Contents", "rebuild"]
