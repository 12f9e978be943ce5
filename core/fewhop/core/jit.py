"""How kernels are compiled. They check no bounds, so indices are validated where they enter.

With `NUMBA_BOUNDSCHECK=1` in the environment, an index past an array's end raises IndexError.
"""

import inspect
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray
from xxhash import xxh32_hexdigest

types: Any = numba.types
Array: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing, to run without the GIL.

    Numba would otherwise count a reference to each array of the graph on every access to it.
    """
    # The name is that of its cache file. Numba itself misses a change to a helper in another file,
    # and unpickles a stale file, whose classes may have moved, before it checks the file's age.
    # It would also load a kernel that checks no bounds where one that does is asked for.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    if numba.config.BOUNDSCHECK:
        function.__qualname__ += "_checked"
    return cast(Function, numba.njit(function, **_OPTIONS, cache=True))


@cache
def _source_digest(name: str) -> str:
    """Hash a module's source, and that of each of ours that it takes a function or class from."""
    module = sys.modules[name]
    used = {str(getattr(value, "__module__", "")) for value in vars(module).values()} - {name}
    others = (_source_digest(other) for other in sorted(used) if other.startswith("fewhop."))
    return xxh32_hexdigest("".join([inspect.getsource(module), *others]).encode())


def helper(function: Function) -> Function:
    """Compile a function that only kernels may call.

    Python must not: it has no wrapper for that, which would take as long to compile as it does.
    """
    compiled = numba.njit(function, **_OPTIONS, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    usual_template = compiled.get_call_template

    def call_template(positional: Any, named: Any) -> Any:
        """Numba would compile the function again for each constant that is passed to it."""
        return usual_template(tuple(map(types.unliteral, positional)), named)

    compiled.get_call_template = call_template
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """Compile a helper into the kernels that call it."""
    return cast(Function, numba.njit(function, **_OPTIONS, inline="always"))


unsigned = cast(Callable[[int], int], np.uint32)
"""In a kernel, this makes an index that skips Numba's check for negative ones."""

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


def frozen(array: Array) -> Array:
    """Return a read-only view. Graphs hold only these, or Numba would compile for both kinds."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _prefetch(_context: Any, array: Any, _index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_in_all_caches, as_data = word(0), word(3), word(1)
        builder.call(function, [address, for_reading, keep_in_all_caches, as_data])

    return types.void(array, types.intp), generate


prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)
"""Ask the processor for `array.flat[index]` ahead of its use. Any index is safe."""


def _array_at(_context: Any, address: Any, shape: Any, kind: Any) -> Any:
    array = types.Array(kind.dtype, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        made, size = context.make_array(array)(context, builder), kind.dtype.bitwidth // 8
        lengths, item = cgutils.unpack_tuple(builder, arguments[1]), ir.IntType(64)(size)
        strides = [builder.mul(lengths[1], item), item] if len(shape) == 2 else [item]
        data = builder.inttoptr(arguments[0], made.data.type)
        context.populate_array(
            made, data=data, shape=lengths, strides=strides, itemsize=item, meminfo=None
        )
        return made._getvalue()

    return array(types.int64, types.UniTuple(types.int64, len(shape)), kind), generate


array_at: Callable[[int, tuple[int, ...], type], Array] = intrinsic(_array_at)
"""In a kernel, return the vector or matrix at an address. `numba.carray` counts references."""
