"""Anytime-valid confidence sequences for generalised linear models, and bandit algorithms built on them."""
