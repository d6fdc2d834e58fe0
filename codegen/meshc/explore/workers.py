"""Runs jobs in forked processes, which share this one's memory and never outlive it.

Of Python's own pools, one hangs if a worker is killed, and the other cannot stop a running job.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from meshc.errors import MeshcError

Result = TypeVar("Result")

_GRACE_SECONDS = 2
"""How long a worker may take to remove its temporary files."""

_STOPS = {signal.SIGINT, signal.SIGHUP, signal.SIGTERM}


def usable_processors() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def in_parallel(
    work: Callable[[int], Result], jobs: Sequence[int], processes: int
) -> Iterator[Iterator[tuple[int, Result]]]:
    """Gives each job with its result, as they finish."""
    if processes == 1 or multiprocessing.current_process().daemon:
        yield ((job, work(job)) for job in jobs)
        return

    workers: dict[Connection, BaseProcess] = {}
    try:
        for _ in range(processes):
            _start(work, workers)
        yield _results(list(workers), jobs)
    finally:
        for worker in workers.values():
            worker.terminate()
        for pipe, worker in workers.items():
            worker.join(_GRACE_SECONDS)
            worker.kill()
            worker.join()
            pipe.close()


def _start(work: Callable[[int], Any], workers: dict[Connection, BaseProcess]) -> None:
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    worker = context.Process(target=_serve, args=(work, theirs, os.getpid()), daemon=True)

    # Signals wait until the worker has its own handlers, and is on the list of those to stop.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    try:
        # Python and JAX warn of other libraries' threads, which a worker never calls upon.
        with warnings.catch_warnings(action="ignore"), theirs:
            worker.start()
        workers[ours] = worker
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _results(idle: list[Any], jobs: Sequence[int]) -> Iterator[tuple[int, Any]]:
    waiting = list(reversed(jobs))
    running: dict[Any, int] = {}
    while waiting or running:
        try:
            while idle and waiting:
                pipe: Any = idle.pop()
                running[pipe] = waiting.pop()
                pipe.send(running[pipe])
            pipe = wait(list(running))[0]
            result = pipe.recv()
        except (EOFError, ConnectionError):
            raise MeshcError(
                "a worker was killed, perhaps because the host is out of memory; try fewer --jobs"
            ) from None

        if isinstance(result, Exception):
            raise result
        idle.append(pipe)
        yield running.pop(pipe), result


def _serve(work: Callable[[int], Any], pipe: Connection, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)

    while True:
        job = pipe.recv()
        try:
            result = work(job)
        except MeshcError as error:
            result = MeshcError(str(error))  # Not every subclass can be pickled.
        except Exception as error:
            result = error
        pipe.send(result)


def _end_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers, so they watch it."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)
