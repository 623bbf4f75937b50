"""Who advances the chains: the calling thread, or a few threads of this process."""

import threading
from collections import deque
from queue import Empty, SimpleQueue
from typing import Protocol

from logjoint import _core
from logjoint.inference.interrupts import allow_interrupt
from logjoint.inference.segments import Segment, State, Walker, Walkers, failed_segment

_SEGMENT_SECONDS = 0.1


class Crew(Protocol):
    hands: int  # how many chains it advances at once

    def submit(self, chain: int) -> None: ...
    def collect(self) -> Segment: ...
    def dismiss(self) -> list[Segment]:
        """Stops all work soon, and returns what was not yet collected."""


def wait_for(queue: "SimpleQueue[Segment]") -> Segment:
    while True:
        allow_interrupt()
        try:
            return queue.get(timeout=0.1)
        except Empty:
            continue


class Inline:
    """Runs each segment when it is collected."""

    hands = 1

    def __init__(
        self, walkers: Walkers, resumed: dict[int, State], most_draws: int, saving: bool
    ) -> None:
        self._walkers = walkers
        self._resumed = dict(resumed)
        self._most_draws = most_draws
        self._saving = saving
        self._live: dict[int, Walker] = {}
        self._stop = _core.Stop()
        self._submitted: deque[int] = deque()

    def submit(self, chain: int) -> None:
        self._submitted.append(chain)

    def collect(self) -> Segment:
        return self.advance(self._submitted.popleft(), _SEGMENT_SECONDS)

    def dismiss(self) -> list[Segment]:
        self._stop.set()
        return []

    def advance(self, chain: int, seconds: float) -> Segment:
        try:
            if chain not in self._live:
                self._live[chain] = self._walkers.walker(chain)
                if chain in self._resumed:
                    self._live[chain].load(self._resumed.pop(chain))
            walker = self._live[chain]
            segment = walker.advance(seconds, self._most_draws, self._stop)
            if self._saving and segment.error is None:
                return segment._replace(state=walker.save())
            return segment
        except BaseException as error:
            return failed_segment(chain, error)


class Threads:
    """The kernels release the GIL, so plain threads run chains side by side."""

    def __init__(self, inline: Inline, threads: int) -> None:
        self.hands = threads
        self._inline = inline
        self._submitted: SimpleQueue[int | None] = SimpleQueue()
        self._finished: SimpleQueue[Segment] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def submit(self, chain: int) -> None:
        self._submitted.put(chain)
        if len(self._threads) < self.hands:
            thread = threading.Thread(target=self._work, name="logjoint chain", daemon=True)
            thread.start()
            self._threads.append(thread)

    def collect(self) -> Segment:
        return wait_for(self._finished)

    def dismiss(self) -> list[Segment]:
        self._inline.dismiss()
        for _ in range(self.hands):
            self._submitted.put(None)
        for thread in self._threads:
            thread.join()
        return [self._finished.get() for _ in range(self._finished.qsize())]

    def _work(self) -> None:
        while (chain := self._submitted.get()) is not None:
            self._finished.put(self._inline.advance(chain, _SEGMENT_SECONDS))
