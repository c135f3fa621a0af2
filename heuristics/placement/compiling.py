"""How kernels are compiled."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import config, njit

from gpubalance.heuristics.placement.cache import cache_for

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing and releases the GIL."""
    return _compiled(function, forceinline=False)


def inlined(function: Function) -> Function:
    """A kernel that is merged into its callers, where passing its tuples would cost the most."""
    return _compiled(function, forceinline=True)


def _compiled(function: Function, forceinline: bool) -> Function:
    # numba's cache misses NUMBA_BOUNDSCHECK and a change to a callee in another file, but keys on
    # the function's name.
    function.__qualname__ += f"_{_sources_digest()}" + ("_checked" if config.BOUNDSCHECK else "")
    # Without the runtime there is no reference counting, which would dominate small functions.
    options = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = njit(nogil=True, forceinline=forceinline, **options)(function)
    compiled._cache = cache_for(function)  # what `cache=True` sets
    return cast(Function, compiled)


@cache
def _sources_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        if b"@kernel" in (source := path.read_bytes()) or b"@inlined" in source:
            digest.update(source)
    return digest.hexdigest()[:8]
