"""Every policy on every problem of the suite, as published and tuned: `make leaderboard`."""
