"""Lets Ctrl-C, or any signal whose handler raises, end a run that is inside the runtime."""

import ctypes
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager

_StopCheck = ctypes.CFUNCTYPE(ctypes.c_int)


@contextmanager
def stop_check() -> Iterator[object]:
    """The callback for `meshc_run_until`. What a handler raises in it is raised by the block.

    Python runs its handlers only while the main thread is in Python, which the callback sees to.
    """
    if threading.current_thread() is not threading.main_thread():
        yield None
        return

    raised: list[BaseException] = []
    answers = _answers(raised)
    next(answers)
    try:
        yield _StopCheck(answers.__next__)
    finally:
        if raised:
            raise raised.pop() from None


def _answers(raised: list[BaseException]) -> Generator[bool, None, None]:
    # A function would meet the signal before its `try`, and ctypes drops what a callback raises.
    # A generator resumes inside it.
    while True:
        try:
            while True:
                yield bool(raised)
        except GeneratorExit:
            return
        except BaseException as error:
            raised.append(error)
