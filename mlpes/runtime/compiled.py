"""How hot loops are compiled."""

import hashlib
import inspect
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event, runtime, types
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


@cache
def _fingerprint(module_name: str) -> str:
    """A hash of a module's source, its imported constants, and the modules whose loops it can call."""
    module = sys.modules[module_name]
    parts = [inspect.getsource(module)]
    for value in vars(module).values():
        if is_jitted(value) and value.__module__ != module_name:
            parts.append(_fingerprint(value.__module__))
        elif isinstance(value, int | float):
            parts.append(repr(value))
    return hashlib.sha256("".join(parts).encode()).hexdigest()


class _Cache(caching.FunctionCache):
    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # numba watches only a function's own file, so after an upgrade it would run stale inlined callees.
        return *super()._index_key(sig, codegen), _fingerprint(self._py_func.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import its whole compiler, which takes a quarter of a second.
        runtime.rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


def _compiler(reorder_sums: bool, allocates: bool) -> Callable[[Function], Function]:
    """A decorator for loops that are cached on disk and release the GIL."""
    fastmath = {"contract", "reassoc", "nsz"} if reorder_sums else {"contract"}
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "_nrt": allocates,
    }

    def decorate(function: Function) -> Function:
        dispatcher: Any = numba.njit(fastmath=fastmath, **options)(function)
        if dispatcher is function:  # NUMBA_DISABLE_JIT is set.
            return function
        # numba would compile a function anew for each constant that another passes to it.
        template = dispatcher.get_call_template
        dispatcher.get_call_template = lambda args, kws: template(tuple(map(types.unliteral, args)), kws)
        with suppress(RuntimeError):  # Neither the install nor the user's cache folder is writable.
            dispatcher._cache = _Cache(function)
        return cast(Function, dispatcher)

    return decorate


# The `_sum` forms may reorder sums, so that they vectorise. The `inner` forms may not create arrays, and in
# return skip the atomic reference counts that otherwise cost a third of a kernel's time.
compiled = _compiler(reorder_sums=False, allocates=True)
compiled_sum = _compiler(reorder_sums=True, allocates=True)
inner = _compiler(reorder_sums=False, allocates=False)
inner_sum = _compiler(reorder_sums=True, allocates=False)


@cache
def _announce() -> None:
    logging.getLogger("mlpes").info("Compiling the loops that this task uses; later runs start at once.")


class _CompilationNotice(event.Listener):
    def on_start(self, event: event.Event) -> None:
        _announce()

    def on_end(self, event: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
