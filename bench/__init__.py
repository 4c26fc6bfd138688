"""Benchmarks: `pytest bench` for the targets, and `python -m bench.sweep` for cliffs."""
