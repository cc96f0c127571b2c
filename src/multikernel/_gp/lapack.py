"""In-place LAPACK routines that release the GIL, which SciPy's Python wrappers hold."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address


@cache
def _load_routine(name: str) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p, *[ctypes.c_void_p] * 4)(address)


def run_cholesky_routine(name: str, matrix: np.ndarray) -> int:
    """Apply "potrf" or "potri" to the upper triangle of a Fortran-contiguous matrix in place. Return LAPACK's info."""
    assert matrix.flags.f_contiguous and matrix.flags.writeable and matrix.shape[0] == matrix.shape[1]
    size, info = ctypes.c_int(len(matrix)), ctypes.c_int()
    routine = _load_routine({"float32": "s", "float64": "d"}[matrix.dtype.name] + name)
    routine(b"U", ctypes.byref(size), matrix.ctypes.data, ctypes.byref(size), ctypes.byref(info))
    return info.value
