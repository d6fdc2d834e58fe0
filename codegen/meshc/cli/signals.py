"""Lets a command that is told to stop clean up, as it does after Ctrl-C."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


class _Terminated(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


@contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """A signal that is ignored, as under nohup, stays so."""

    def interrupt(number: int, _: object) -> NoReturn:
        raise _Terminated(number)

    previous = {
        number: signal.signal(number, interrupt)
        for number in (signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def exit_status(interrupt: KeyboardInterrupt) -> int:
    """What a shell reports for a process that the signal ended."""
    return 128 + (interrupt.number if isinstance(interrupt, _Terminated) else signal.SIGINT)
