"""How kernels are compiled. They check no bounds, so indices are validated where they enter."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing, to run without the GIL.

    Numba would otherwise count a reference to each array of the graph on every access to it.
    """
    return cast(Function, numba.njit(function, **_OPTIONS, cache=True))


def inlined(function: Function) -> Function:
    """Compile a helper into the kernels that call it."""
    return cast(Function, numba.njit(function, **_OPTIONS, inline="always"))


unsigned = cast(Callable[[int], int], np.uint32)
"""In a kernel, an index that skips Numba's check for negative ones."""

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


def frozen(array: Array) -> Array:
    """A read-only view. Numba compiles again for writable arrays, so graphs hold only these."""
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
        builder.call(function, [address, word(0), word(3), word(1)])  # read, keep, data

    return types.void(array, types.intp), generate


prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)
"""Ask the processor for `array.flat[index]` ahead of its use. Any index is safe."""
