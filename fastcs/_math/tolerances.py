"""The tolerances and limits that answers depend on. docs/proofs.md says where each enters."""

SWEEP_TOLERANCE = 1e-4  # from here up, `Region.intervals` may bound its directions together, across lanes
LARGEST_ENTRY = 1e100  # squares and products of larger numbers could overflow
NORM_ROUNDING = 1e-6  # by how much, relatively, a row may exceed a limit on its norm: enough for float32's rounding
ROUNDING = 1e-13  # the allowance for rounding in a loss, relative to its size
FLATNESS = 1e-10  # with no ball, a direction within this angle of a bounded one counts as bounded
RANK_TOLERANCE = 1e-12  # what is left of an entry, relative to its column's size, counts as zero below this
