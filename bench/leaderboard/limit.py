"""Work under a limit of CPU time, which the operating system enforces. It needs `fork`, so not Windows."""

import os
import pickle
import signal
from collections.abc import Callable
from typing import Any

TOO_SLOW = "too slow"


def limited(work: Callable[[], Any], seconds: float) -> Any:
    """What the work returns, or a text that says why it did not. A copy of this process does it, so compile first."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.close(reader)
            signal.signal(signal.SIGPROF, signal.SIG_DFL)  # which ends the process
            signal.setitimer(signal.ITIMER_PROF, seconds)
            try:
                answer = work()
            except Exception as error:
                answer = f"failed with {error!r}"
            signal.setitimer(signal.ITIMER_PROF, 0)
            with open(writer, "wb") as pipe:
                pickle.dump(answer, pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        sent = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code == -signal.SIGPROF:
        return TOO_SLOW
    if code in (-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGABRT, -signal.SIGILL, -signal.SIGFPE):
        return f"failed with {signal.Signals(-code).name}"
    if code or not sent:  # that says nothing of the work, so it must not be kept as its result
        raise ChildProcessError(f"a run was stopped from outside, with the status {code}")
    return pickle.loads(sent)
