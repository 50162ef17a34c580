"""Puts off loading the modules that gRPC and protobuf import at once, but that a blocking client never uses.

They are a third of a command's running time. Each still loads as soon as anything in it is asked for.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_UNUSED = ("asyncio", "inspect", "socket", "grpc.aio", "google.protobuf.internal.python_message")


class _Deferred(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            sys.modules.pop(self.__name__, None)
        return getattr(import_module(self.__name__), name)


def defer_unused_imports() -> None:
    for name in _UNUSED:
        sys.modules.setdefault(name, _Deferred(name))
