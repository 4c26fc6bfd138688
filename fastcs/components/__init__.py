"""The compiled base classes of families, rules and policies.

Every `x` is one row of covariates, padded with zeros to whole lanes. A parameter, or a direction in parameter space, is
its (logits, dim) entries in C order, padded likewise.
"""
