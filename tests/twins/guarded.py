"""The guard's account, written out from docs/guarded.md."""

import numpy as np


class Ledger:
    """Keeps every round, and adds them up afresh each time."""

    def __init__(self, budget, mean):
        self.budget, self.mean = budget, mean
        self.bounded, self.unbounded = [], []  # of (charge, width, overruled)

    def price(self, low, high, i):
        rivals = [self.mean(bound) - self.mean(low[i]) for j, bound in enumerate(high) if j != i and bound > low[i]]
        return max(rivals, default=0.0), self.mean(high[i]) - self.mean(low[i])

    def balance(self):
        """The least of the net earnings, and for each cut, the earnings that it kept plus the net earnings since."""
        charges, widths, _ = np.reshape(self.bounded, (-1, 3)).T
        earned, net = self.budget * widths, self.budget * widths - charges
        cuts = [2**k for k in range(len(net).bit_length())]
        return min([net.sum()] + [earned[cut // 2 : cut].sum() + net[cut:].sum() for cut in cuts])

    def select(self, low, high, doubts, proposal):
        """The arm played, given each arm's interval and how little it is known."""
        if np.isfinite([*high, *self.price(low, high, proposal)]).all():
            rounds = self.bounded
            charge, width = self.price(low, high, proposal)
            overruled, instead = charge > self.balance() + self.budget * width, np.argmax(high)
        else:
            rounds = self.unbounded
            allowed = int(np.sqrt((len(rounds) + 1) / self.budget))
            overruled, instead = sum(entry[2] for entry in rounds) < allowed, np.argmax(doubts)
        choice = instead if overruled else proposal
        rounds.append((*self.price(low, high, choice), overruled))
        return choice

    def totals(self):
        """The sum of the charges, and the number of rounds overruled."""
        return np.sum(self.bounded + self.unbounded, axis=0)[::2]
