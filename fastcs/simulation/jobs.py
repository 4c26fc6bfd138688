"""Playing runs on the calling thread, on a pool of threads, or on any executor."""

import queue
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait

from fastcs._numba.interrupts import check, until
from fastcs.policies.base import Policy
from fastcs.simulation.checkpoint import Slot
from fastcs.simulation.run import Plan, Record, Run

KEEP_EVERY = 1.0  # seconds of play between a run's saved points, at the least
KEEP_RATIO = 20  # and at least this many times what the last one took, since a long history is slow to write

Report = Callable[[int], object]  # told how many more rounds are done


class Job:
    """One run of one policy, in a form that can be sent to another process."""

    def __init__(self, plan: Plan, name: str, template: Policy, index: int, slot: Slot | None) -> None:
        self.plan, self.name, self.template, self.index, self.slot = plan, name, template, index, slot

    def __getstate__(self) -> dict[str, object]:
        """The run's theta and arms travel as numbers, since the function that draws them may not pickle."""
        return vars(self) | {"plan": self.plan.of_run(self.index)}

    def play(self, report: Report = int) -> Record:
        run = self.slot.resume(self.plan, self.template, self.index) if self.slot else None
        run = run or Run.start(self.plan, self.template, self.index)
        reported, due = 0, time.monotonic() + KEEP_EVERY
        for played in run.play():
            report(played - reported)
            reported = played
            if self.slot and played < self.plan.horizon and (began := time.monotonic()) > due:
                self.slot.keep(run, self.template)
                due = time.monotonic() + max(KEEP_EVERY, KEEP_RATIO * (time.monotonic() - began))
        record = run.record()
        if self.slot:
            self.slot.finish(record)
        return record


def execute(
    jobs: list[Job], workers: int, executor: Executor | None, report: Report
) -> Generator[tuple[Job, Record], None, None]:
    """Yield each job's record as it finishes. Closing the generator stops the jobs that can be stopped."""
    if executor is None and min(workers, len(jobs)) <= 1:
        yield from ((job, job.play(report)) for job in jobs)
        return
    stopped, lock = threading.Event(), threading.Lock()

    def report_or_stop(rounds: int) -> None:
        check()
        with lock:
            report(rounds)

    def play_until_stopped(job: Job) -> Record:
        with until(stopped):
            return job.play(report_or_stop)

    pool = ThreadPoolExecutor(workers, "fastcs") if executor is None else executor
    local = isinstance(pool, ThreadPoolExecutor)
    pending: dict[Future[Record], Job] = {}
    finished: queue.SimpleQueue[Future[Record]] = queue.SimpleQueue()
    try:
        for job in jobs:
            future = pool.submit(play_until_stopped, job) if local else pool.submit(job.play)
            pending[future] = job
            future.add_done_callback(finished.put)
        while pending:
            try:
                future = finished.get(timeout=0.2)  # an endless wait would not see Ctrl-C on Windows
            except queue.Empty:
                continue
            job = pending.pop(future)
            if future.cancelled():
                raise BrokenExecutor(
                    f"the executor cancelled run {job.index} of {job.name}: it was shut down, or lost its scheduler"
                )
            record = future.result()
            if not local:
                report(job.plan.horizon)
            yield job, record
    finally:
        stopped.set()
        running = [future for future in pending if not future.cancel()]
        if executor is None:  # a thread that is compiling or writing a checkpoint is left to stop by itself
            pool.shutdown(wait=not wait(running, timeout=0.5).not_done)
