"""Measurements that need a process of their own. Each prints one line of JSON."""

import json
import re
import sys
import time
from pathlib import Path

from numba.core import event


def memory(name: str, kind: str, horizon: str) -> dict[str, float]:
    """The time of one run at d = 5, and the peak resident memory of the whole process."""
    import numpy as np

    import fastcs
    from bench import problems, timing

    fixed = fastcs.arms.Fixed(problems.uniform(np.random.default_rng(1), 1, problems.ARMS, 5)[0])
    policy = problems.policy(name, 5)
    environment = problems.environment(policy.family, 5, fixed if kind == "fixed" else None)
    fastcs.simulate(policy, environment, horizon=1000, workers=1)
    seconds = timing.seconds(lambda: fastcs.simulate(policy, environment, horizon=int(horizon), workers=1))
    # On Linux, getrusage would count the parent's memory as this process's peak.
    peak = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]
    return dict(seconds=seconds, bytes=1024 * int(peak), normal=timing.normal_seconds())


def command(*arguments: str) -> dict[str, float]:
    """The number of functions that a command compiles, from before fastcs is imported."""
    with event.install_recorder("numba:compile") as recorder:
        from fastcs.cli import main

        if status := main(arguments):
            sys.exit(status)
    return dict(compiled=sum(one.is_start for _, one in recorder.buffer), seconds=time.process_time())


if __name__ == "__main__":
    print(json.dumps({"memory": memory, "command": command}[sys.argv[1]](*sys.argv[2:])))
