"""The account that decides whether a proposal is played. docs/guarded.md proves what it guarantees."""

import math

from fastcs._numba import Schema, State, inline


class Account(State):
    """A round is charged a bound on its regret, and earns `budget` times the width of its arm's interval.

    Whenever the number of such rounds doubles, the balance is cut to what they have earned since it last did. The first
    intervals can be so wide that their earnings would otherwise pay for anything, for ever.

    A round with an infinite interval has the width inf. It counts as `unbounded`, and leaves the balance alone.
    """

    budget: float
    balance: float
    recent: float  # earned since the last cut
    charges: float
    bounded: int  # rounds
    overruled: int  # rounds whose proposal was refused
    unbounded: int
    explored: int  # unbounded rounds whose proposal was refused

    def __init__(self, budget: float) -> None:
        self.budget = budget

    def schema(self) -> Schema:
        keys = "balance", "recent", "charges", "bounded", "overruled", "unbounded", "explored"
        return self.scalars(**{key: key for key in keys})


@inline
def affords(account: Account, charge: float, width: float) -> bool:
    if width < math.inf:
        return account.balance + account.budget * width >= charge
    return account.budget * (account.explored + 1) ** 2 > account.unbounded + 1


@inline
def book(account: Account, charge: float, width: float, overruled: bool) -> None:
    account.charges += charge
    account.overruled += overruled
    if width < math.inf:
        account.balance += account.budget * width - charge
        account.recent += account.budget * width
        account.bounded += 1
        if account.bounded & (account.bounded - 1) == 0:
            account.balance, account.recent = min(account.balance, account.recent), 0.0
    else:
        account.unbounded += 1
        account.explored += overruled
