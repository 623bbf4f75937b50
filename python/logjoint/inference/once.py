"""What chains on several threads share, and only some runs need."""

import threading
from functools import cached_property
from typing import Any, TypeVar

_Value = TypeVar("_Value")


class made_once(cached_property[_Value]):
    """A cached property that other threads wait for.

    Otherwise each would make its own, whose sites and nodes the others would not recognise.
    """

    def __get__(self, instance: Any, owner: Any = None) -> _Value:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        with vars(instance).setdefault("_making", threading.RLock()):
            return super().__get__(instance, owner)
