"""The `fastcs` command."""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Executor

import fastcs
from fastcs._io.errors import reason
from fastcs.cli.field import field_of
from fastcs.cli.flags import parser
from fastcs.cli.outputs import check, write
from fastcs.cli.problem import environment_of


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser(fastcs.__version__).parse_args(arguments)
    try:
        if options.command == "compile":
            fastcs.precompile(progress=sys.stderr.isatty())
            return 0
        failures, status = _study(options), 1
    except (MemoryError, BrokenExecutor) as error:
        failures, status = [reason(error)], 1
    except (ValueError, TypeError, OSError, ImportError) as error:
        failures, status = [reason(error)], 2
    except KeyboardInterrupt:
        resume = "; the same command resumes it" if getattr(options, "checkpoint", None) else ""
        print(f"fastcs {options.command}: interrupted{resume}", file=sys.stderr)
        return 130
    for failure in failures:
        print(f"fastcs {options.command}: error: {failure}", file=sys.stderr)
    return status if failures else 0


def _study(options: argparse.Namespace) -> list[str]:
    """Play the study and write it. Returns what to say of the forms that could not be written."""
    check(options)
    environment = environment_of(options)
    if options.horizon is None:
        options.horizon = environment.arms.rounds if options.table else 10_000
    field = field_of(environment, options)
    shared = {name: getattr(options, name) for name in ("horizon", "runs", "seed", "batch", "delay", "workers")}
    with contextlib.ExitStack() as stack:
        executor = options.scheduler and _cluster(options.scheduler, stack)
        results = fastcs.compare(
            field, environment, executor=executor, checkpoint=options.checkpoint, progress=sys.stderr.isatty(), **shared
        )
        return write(results, options)  # before leaving the cluster, which may fail


def _cluster(address: str, stack: contextlib.ExitStack) -> Executor:
    from distributed import Client

    return stack.enter_context(Client(address, set_as_default=False)).get_executor(pure=False)
