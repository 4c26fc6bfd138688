"""Format 1, as release 0.1.0 wrote it: arrays named by paths of attributes, their last axis padded to eights.

The old names here are history, and never change.
"""

from typing import Any

import numpy as np

from fastcs._saving.objects import Arrays, Contents, construct

_KEPT = (
    "W X beliefs centre counter diameter events excess factor falls fit gram log_det log_means loss mean means "
    "model moment n norms numbers owed peak rank rises roots scatter shape sites span spanning squares theta "
    "travel y"
)
# Each word of a key, and what stood for it. A key with any other word came later.
_WORDS = {word: word for word in _KEPT.split()} | {
    "columns": "names.columns",
    "constant": "offset",
    "correction": "lost",
    "count": "rows",
    "excess_losses": "lags",
    "exposure": "rows",
    "first_error": "first",
    "gradient": "slope",
    "inner_key": "inner",
    "last_outcome": "previous",
    "last_refit": "fitted",
    "last_site": "turn",
    "later_errors": "later",
    "least_loss": "lead",
    "outcome_squares": "size",
    "outer_key": "outer",
    "prior_factor": "pseudo",
    "random": "rng",
    "record": "mode.record",
    "regret": "bound",
    "rows": "history",
    "rule": "threshold",
    "sequence": "stream",
    "set_aside": "side.record",
    "site_rows": "kept",
    "steps": "seen",
    "sum": "rounded",
    "weights": "counts",
}
_UNWEIGHTED = "gain", "grouped", "heaviest", "offsets", "pearson", "repeats"  # as in a new object
_PADDED = "W centre factor gram kept mean means moment pseudo roots shape slope span theta"


def rebuild(cls: type, settings: dict[str, Any], contents: Contents, written_by: str) -> Any:
    """What a pickle calls."""
    value = construct(1, cls, settings)
    value._restore(upgrade(value, contents))
    return value


def upgrade(value: Any, contents: Contents) -> Contents:
    """Saved contents under today's keys, for a newly constructed object."""
    old, new, fresh = dict(contents.lasting), {}, value._contents().lasting
    if "threshold.model" in contents.working:
        old["threshold.model"] = contents.working["threshold.model"].reshape(())
    for key, like in fresh.items():
        if name := _name(key):
            if name not in old:
                raise ValueError(f"the key {name} is missing")
            array = old.pop(name)
            array = array[..., : like.shape[-1]] if _is_padded(name, array) else array
            new[key] = array.astype(like.dtype) if array.dtype == bool or key.endswith("exposure") else array
        elif key.rpartition("/")[2] in _UNWEIGHTED:
            new[key] = like
    if old:
        raise ValueError(f"there is no key {min(old)} in the schema")
    for stem in [key.removesuffix("X") for key in new if key.endswith("rows/X")]:
        new |= {stem + key: np.asarray(x) for key, x in _rows(*(new[stem + k] for k in ("X", "y", "weights"))).items()}
    if "refit_due" in fresh:
        new["refit_due"] = np.array(0)
    if "rule/varied" in fresh:
        new |= {f"rule/{key}": np.asarray(x) for key, x in _spread(new).items()}
    return Contents(new, {})


def downgrade(lasting: Arrays) -> Arrays:
    """The numbers that format 1 held of these, of which a checkpoint directory has a hash."""
    old = {}
    for key, array in lasting.items():
        if (name := _name(key)) and not array.dtype.hasobject:
            if _is_padded(name, array):
                spare = name.endswith("fit.factor")  # which had a column of zeros besides
                array = np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, spare + -(array.shape[-1] + spare) % 8)])
            old[name] = array.astype(bool if name == "spanning" else int if key.endswith("exposure") else array.dtype)
    return old


def _name(key: str) -> str | None:
    words = key.split("/")
    return ".".join(_WORDS[word] for word in words) if set(words) <= _WORDS.keys() else None


def _is_padded(name: str, array: np.ndarray) -> bool:
    return array.ndim > 0 and name.rpartition(".")[2] in _PADDED.split()


def _rows(X: np.ndarray, y: np.ndarray, counts: np.ndarray) -> dict[str, Any]:
    """Repeats go on merging if the rows are few, or have mostly been repeats, and none is stored twice."""
    few = len(X) < 256 or len(X) < min(2048, 0.75 * counts.sum())
    merging = few and len(np.unique(np.column_stack([X, y]), axis=0)) == len(X)
    longest = np.sqrt(np.einsum("ij,ij->i", X, X).max(initial=0.0))
    recent = {"recent": np.zeros(0, np.int64), "recent_weights": np.zeros(0)}
    return {"observations": int(counts.sum()), "merging": int(merging), "longest": longest} | recent


def _spread(new: Arrays) -> dict[str, Any]:
    """For an unknown sigma, the record of residuals that rows which followed the model would have left.

    Where nothing has yet shown the size of the noise, the set stays infinite and all rows count as in new directions.
    """
    n, rank, scatter = int(new["n"]), int(new["rule/rank"]), new["rule/scatter"]
    R, squares = new["rule/fit/factor"][:, :-1], new["rule/fit/squares/sum"] + new["rule/fit/squares/correction"]
    finite = bool(n > rank and scatter > 0)
    rounding = 1e-30 * (scatter + n * new["rule/mean"] ** 2) + 1e-280
    variance = (squares + rounding) / (n - rank) if finite else 0.0
    found = {"varied": int(finite), "tied_outcome": new["last_outcome"]}
    found |= {"spread/count": n, "spread/squares": squares, "spread/concentration": 0.0}
    for stem, ratio, wait in ("residuals", variance, n // 256), ("new_rows", float(rank > 0 and not finite), n // 8):
        due = n + max(6 * len(R), wait) if finite else 6 * len(R)
        part = dict(factor=ratio**0.5 * R, largest=ratio, batch=np.zeros((32, len(R))), waiting=0, due=due)
        found |= {f"spread/{stem}/{key}": x for key, x in part.items()}
    return found
