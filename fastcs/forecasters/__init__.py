"""The compiled forecasters behind `rules.Mixture`, and the sums that rules share. See docs/rules.md."""
