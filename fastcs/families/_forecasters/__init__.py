"""The Bayesian forecasters behind the default rule. See docs/rules.md."""
