"""Replaying a policy on logged data. docs/replay.md states what is estimated, and proves the interval."""
