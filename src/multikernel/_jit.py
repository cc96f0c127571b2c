"""numba decorators, and scalar operations that LLVM can vectorize."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

from multikernel._compile_cache import announce_cache_misses, compute_cache_tag, lock_cache_writes

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True, "_nrt": False}

# numba compiles a specialization for each literal argument. These casts avoid that, so one compilation serves all.
as_runtime_int: Callable[[int], Any] = np.int64
as_runtime_bool: Callable[[bool], Any] = np.bool_


def _make_decorator(**overrides: Any) -> Callable[[Function], Function]:
    """Return a decorator that compiles and caches a function with `_OPTIONS`, updated by `overrides`."""
    options: dict[str, Any] = _OPTIONS | overrides

    def compile_function(function: Function) -> Function:
        function.__qualname__ += f"_{compute_cache_tag(Path(function.__code__.co_filename))}"
        try:
            return announce_cache_misses(lock_cache_writes(njit(cache=True, **options)(function)))
        except RuntimeError:  # A read-only installation without a writable home directory has no cache location.
            return njit(**options)(function)

    return compile_function


# For functions that allocate no array. It disables reference counting, which dominates the time on short rows.
jit_noalloc = _make_decorator()
# Like jit_noalloc, for functions that are called from inner loops.
jit_forceinline = _make_decorator(forceinline=True)
# Like jit_noalloc, but allows sums to be reordered, which their vectorization requires.
jit_reassociate = _make_decorator(fastmath={"contract", "reassoc", "nsz"})
# For functions that allocate arrays.
jit_alloc = _make_decorator(_nrt=True)
# For functions with one caller. Inlining saves compile time, since each call level optimizes all its callees again.
jit_inline = _make_decorator(_nrt=True, inline="always")


def _make_bitcast(source_type: Any, target_type: Any) -> Any:
    """Return an intrinsic that reinterprets the bits of a `source_type` value as `target_type`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(target_type))

    return intrinsic(lambda context, value: (target_type(source_type), generate_code))


to_bits = _make_bitcast(types.float64, types.int64)
from_bits = _make_bitcast(types.int64, types.float64)

_TAYLOR_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(13))
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDING_OFFSET = 1.5 * 2.0**52  # Adding it rounds a float64 to an integer.


@njit(inline="always")
def exp_negative(x: float) -> float:
    """Return exp(x) for x ≤ 0, accurate except in the last one or two digits. The C library's exp does not vectorize.

    The result is zero for x < −100, because subnormal numbers would slow down subsequent operations. The Taylor
    series is evaluated by Estrin's scheme, because Horner's is one long dependency chain.
    """
    shifted = x * (1 / _LN2_HIGH) + _ROUNDING_OFFSET
    exponent = shifted - _ROUNDING_OFFSET
    remainder = x - exponent * _LN2_HIGH - exponent * _LN2_LOW
    c, square = _TAYLOR_COEFFICIENTS, remainder * remainder
    fourth_power = square * square
    low = c[0] + c[1] * remainder + square * (c[2] + c[3] * remainder)
    middle = c[4] + c[5] * remainder + square * (c[6] + c[7] * remainder)
    high = c[8] + c[9] * remainder + square * (c[10] + c[11] * remainder) + fourth_power * c[12]
    series = low + fourth_power * (middle + fourth_power * high)
    value = from_bits(to_bits(series) + (to_bits(shifted) << 52))
    return 0.0 if x < -100.0 else value


@jit_reassociate
def dot(a: Any, b: Any) -> float:
    """Return the inner product of `a` and the first len(a) entries of `b`."""
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@jit_reassociate
def sum_values(values: Any) -> float:
    """Return the sum of `values`."""
    total = 0.0
    for k in range(len(values)):
        total += values[k]
    return total


@jit_forceinline
def add_scaled(out: Any, scale: float, values: Any) -> None:
    """Add `scale` times the first len(out) entries of `values` to `out`."""
    for k in range(len(out)):
        out[k] += scale * values[k]


@jit_forceinline
def fill_zeros(out: np.ndarray) -> None:
    """Set every entry of the vector `out` to zero."""
    for k in range(len(out)):
        out[k] = 0.0


@jit_alloc
def allocate_aligned(n_rows: int, n_columns: int) -> np.ndarray:
    """Return an uninitialized array of at least `n_columns` columns, padded so that each row starts a cache line."""
    n_columns += -n_columns % 8
    buffer = np.empty(n_rows * n_columns + 8)
    start = (64 - np.int64(buffer.ctypes.data) % 64) // 8
    return buffer[start : start + n_rows * n_columns].reshape(n_rows, n_columns)
