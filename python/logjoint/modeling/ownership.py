"""Telling the user's own modules, classes and objects from those of installed libraries."""

import enum
import os
import sys
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from logjoint.graph.tracing.faults import LIBRARIES
from logjoint.modeling.code_facts import CONSTRUCTORS, facts_of

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


class Ownership:
    """For a model whose function has the globals `home`."""

    def __init__(self, home: dict[str, Any]) -> None:
        self.home = home

    def is_users(self, namespace: dict[str, Any]) -> bool:
        """Whether a module is the user's own, and not an installed library."""
        package = str(namespace.get("__name__")).partition(".")[0]
        if namespace is self.home:
            return True
        if package in LIBRARIES:
            return False
        if package in ("__main__", str(self.home.get("__name__")).partition(".")[0]):
            return True
        path = str(namespace.get("__file__"))
        is_installed = path.startswith(_STANDARD_LIBRARY) or f"-packages{os.sep}" in path
        return path.endswith(".py") and not is_installed

    def is_users_value(self, value: Any) -> bool:
        """Whether a function, module, class or object is of the user's own making."""
        if isinstance(value, FunctionType | ModuleType):
            return self.is_users(getattr(value, "__globals__", vars(value)))
        return self.is_users_class(value if isinstance(value, type) else type(value))

    def is_users_class(self, kind: type) -> bool:
        module = sys.modules.get(kind.__module__)
        return self.is_users(vars(module) if module else {"__name__": kind.__module__})

    def is_namespace(self, kind: type) -> bool:
        """Whether a class has only settings, as in `class Prior: scale = 2.0`."""
        members = vars(kind)
        has_settings = any(name[0] != "_" for name in members)
        has_code = any(map(callable, members.values())) or any(
            hasattr(member, "__get__") for name, member in members.items() if name[0] != "_"
        )
        is_plain = kind.__bases__ == (object,) and has_settings and not has_code
        return is_plain and self.is_users_class(kind)

    def is_record(self, kind: type) -> bool:
        """Whether objects of this class are the user's, and none of their methods changes them."""
        if kind is SimpleNamespace:
            return True
        bases = [base for base in kind.__mro__[:-1] if base.__module__ not in ("abc", "typing")]
        if not bases or issubclass(kind, enum.Enum) or not all(map(self.is_users_class, bases)):
            return False
        codes = [
            method.__code__
            for base in bases
            for name, method in vars(base).items()
            if type(method) is FunctionType and name not in CONSTRUCTORS
        ]
        return not hasattr(kind, "__del__") and not any(
            code.co_argcount and code.co_varnames[0] in facts_of(code).changed for code in codes
        )
