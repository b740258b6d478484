"""Kernels that are compiled one by one, from their annotations, and call each other by address.

Numba compiles a function again within each that calls it. Here a caller reads the address of its
callee from a slot, so each is compiled once, in any order, and only if some job needs it.
"""

import ctypes
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, lower_builtin

from torchml.ops.cpu.caching import versioned
from torchml.ops.cpu.compiler import OPTIONS
from torchml.ops.cpu.records import WORD, RecordType, address, numba_type, typing_rule

_C_TYPES: dict[type, Any] = {int: ctypes.c_int64, float: ctypes.c_double}
_BARE = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

KERNELS: list["Kernel"] = []  # in the order of their definitions


class Kernel:
    """A function that kernels can call and, unless it is inlined into them, Python too."""

    def __init__(
        self, function: Callable[..., Any], is_inlined: bool, is_optional: bool,
        annotations: tuple[Any, ...] = (), **options: Any,
    ) -> None:  # fmt: skip
        self._function, self._is_inlined, self._is_optional = function, is_inlined, is_optional
        *self._kinds, self._result = annotations or function.__annotations__.values()
        self._signature = numba_type(self._result)(*map(numba_type, self._kinds))
        self._options = OPTIONS | _BARE | options
        self._slot: Any = ctypes.c_void_p()
        self._call: Any = None
        self._compiled: Any = None
        self.was_cached = True
        self.name = f"{function.__module__}.{function.__name__}"
        self.is_common = not (is_inlined or is_optional)
        KERNELS.append(self)
        binding.add_symbol(self.name, ctypes.addressof(self._slot))
        typing_rule(self, lambda *_: self._signature)
        lower_builtin(self, *self._signature.args)(self._emit_call)

    def __call__(self, *arguments: Any) -> Any:
        """Run it, with Python's lock released."""
        if self._call is None:
            self.load()
        result = _C_TYPES.get(self._result, ctypes.c_int64)()
        pairs = zip(self._kinds, arguments, strict=True)
        words = [own if kind in _C_TYPES else address(kind, own) for kind, own in pairs]
        self._call(ctypes.byref(result), ctypes.byref(ctypes.c_void_p()), *words)
        return result.value

    def load(self) -> None:
        """Make it ready to run, with all that it calls but for the optional kernels."""
        if self._call is not None:
            return
        for own in dict.fromkeys(own for own in self._reached() if not own._is_inlined):
            compiled = own.compiled()
            name = compiled.fndesc.llvm_func_name
            own._slot.value = compiled.library.get_pointer_to_function(name)
        kinds = [_C_TYPES.get(kind, ctypes.c_void_p) for kind in self._kinds]
        # Numba's functions take the places for a result and for an exception first.
        shape = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, *kinds)
        self._call = shape(self._slot.value)

    def _reached(self) -> Iterator["Kernel"]:
        yield self
        for name in self._function.__code__.co_names:
            own = self._function.__globals__.get(name)
            if isinstance(own, Kernel) and not own._is_optional:
                yield from own._reached()

    def compiled(self) -> Any:
        """Numba's result, from the cache on disk if that has it."""
        with global_compiler_lock:
            if self._compiled is None:
                dispatcher = numba.njit(**self._options)(versioned(self._function))
                dispatcher.compile(self._signature)
                (self._compiled,) = dispatcher.overloads.values()
                self.was_cached = not dispatcher.stats.cache_misses
        return self._compiled

    def emit_address(self, builder: Any) -> Any:
        module = builder.module
        return builder.load(
            module.globals.get(self.name) or ir.GlobalVariable(module, WORD, self.name)
        )

    def _emit_call(self, context: Any, builder: Any, call: Any, args: Any) -> Any:
        if not self._is_inlined:
            return emit_call(context, builder, self.emit_address(builder), call, args)
        context.add_linking_libs([self.compiled().library])
        return context.call_internal(builder, self.compiled().fndesc, call, args)


kernel = partial(Kernel, is_inlined=False, is_optional=False)
# Whoever prepares a job that will reach such a kernel must ``load`` it.
optional = partial(Kernel, is_inlined=False, is_optional=True)
helper = partial(Kernel, is_inlined=True, is_optional=False, cache=False, forceinline=True)
# For sums whose last bits decide nothing, which can then be taken a vector at a time.
rough_kernel = partial(kernel, fastmath={"reassoc"})


def emit_call(context: Any, builder: Any, function: Any, call: Any, args: Any) -> Any:
    convention = context.call_conv
    pointer = convention.get_function_type(call.return_type, call.args).as_pointer()
    function = builder.inttoptr(function, pointer)
    return convention.call_function(builder, function, call.return_type, call.args, args)[1]


@intrinsic
def address_of(typing: Any, value: Any) -> Any:
    """Where a record or a kernel is."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        if isinstance(value, RecordType):
            return builder.ptrtoint(args[0], WORD)
        return value.typing_key.emit_address(builder)

    return types.int64(value), emit
