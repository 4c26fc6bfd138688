"""The tolerances and limits that answers depend on. docs/proofs.md says where each enters.

Numbers that only steer a search, and so change no answer beyond these tolerances, stand where they are used.
"""

# What users are promised
TOLERANCE = 1e-6  # how far a bound may err outwards, relative to its distance from x.estimate
FINEST = 1e-10  # the least that may be asked for in its place
LOOSE_TOLERANCE = 1e-4  # from here up, bounds may start from a rough fit, or be found together across lanes
SPHERE_TOLERANCE = 1e-5  # of each value in a search of the sphere, relative to the set's width
FIT_GAP = 1e-9  # nats between the loss at an estimate and the least,
POLISHED = 1e-5  # and the most that the last Newton step to it moves a linear predictor

# Limits on input
LARGEST_ENTRY = 1e100  # squares and products of larger numbers could overflow
LARGEST_WEIGHT = 1e15  # a double holds every whole number up to here
LARGEST_OFFSET = 100.0  # outside the Gaussian family, where it enters an exponential
NORM_ROUNDING = 1e-6  # by how much, relatively, a row may exceed a limit on its norm: enough for float32's rounding
RANK_TOLERANCE = 1e-12  # what is left of an entry, relative to its column's size, counts as zero below this
FLATNESS = 1e-10  # with no ball, a direction within this angle of a bounded one counts as bounded,
TRUSTED_RANGE = 100.0  # and a loss too flat to certify is followed this many times further than it has been

# Allowances for rounding, each relative to the size of what was computed
EPSILON = 2e-16  # in one operation
SUM_ROUNDING = 1e-15  # in a short sum of products, relative to the sum of their sizes
LAST_DIGITS = 1e-14  # in a pivot, a norm or a bound
ROUNDING = 1e-13  # in a loss
CANCELLATION = 1e-12  # in a square from which a nearly equal one is taken
MOST_DOUBT = 0.9  # the largest share of an inverted matrix that may be error

# Floors that keep a quotient finite
TINY = 1e-300
TINY_ROOT = 1e-150  # for what will be squared
