"""The compiled engine: stored observations, and certified solvers over confidence sets. See docs/engine.md."""
