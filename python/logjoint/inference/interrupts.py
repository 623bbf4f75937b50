"""Keeps Ctrl-C away from a run's bookkeeping.

Python raises KeyboardInterrupt between any two statements, which could lose draws on their way from
a chain to the fit, or a thread that has just started. So during a run it waits for a place that
expects it. A second Ctrl-C does not wait for the first.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any


class _Hold:
    """Stands in for the program's own handler."""

    def __init__(self, handler: Callable[[int, Any], Any]) -> None:
        self.handler = handler
        self._is_waiting = False
        self.is_open = False

    def __call__(self, _number: int, _frame: Any) -> None:
        is_due = self.is_open or self._is_waiting
        self._is_waiting = True
        if is_due:
            self.release()

    def release(self) -> None:
        if self._is_waiting:
            self._is_waiting = False
            self.handler(signal.SIGINT, sys._getframe())


class _ThisThread(threading.local):
    hold: _Hold | None = None


_this_thread = _ThisThread()


def _leave_the_run() -> None:
    """A process pool starts its workers during a run, and they outlive it."""
    _this_thread.hold = None
    while isinstance(hold := signal.getsignal(signal.SIGINT), _Hold):
        signal.signal(signal.SIGINT, hold.handler)


os.register_at_fork(after_in_child=_leave_the_run)


@contextmanager
def interrupts_held() -> Iterator[None]:
    """One that still waits at the end has nothing left to stop."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    outer, hold = _this_thread.hold, _Hold(handler)
    try:
        _this_thread.hold = hold
        signal.signal(signal.SIGINT, hold)
        yield
        with suppress(KeyboardInterrupt):
            hold.release()
    finally:
        _this_thread.hold = outer
        if signal.getsignal(signal.SIGINT) is hold:
            signal.signal(signal.SIGINT, handler)


def allow_interrupt() -> None:
    """Raises an interrupt that has been waiting."""
    if _this_thread.hold is not None:
        _this_thread.hold.release()


def interruptibly(work: Callable[..., None], *arguments: Any) -> None:
    """For work that may be cut short anywhere."""
    hold = _this_thread.hold
    if hold is None:
        return work(*arguments)
    try:
        hold.is_open = True
        hold.release()
        return work(*arguments)
    finally:
        hold.is_open = False
