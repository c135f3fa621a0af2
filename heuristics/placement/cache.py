"""Where compiled kernels are kept. A cache only saves time, so the lack of one stops nothing."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import config
from numba.core.caching import FunctionCache, NullCache


class _Cache(FunctionCache):
    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a home over its quota passes numba's test with an empty file
            super().save_overload(signature, compiled)


def cache_for(function: Callable[..., Any]) -> FunctionCache | NullCache:
    """In one of numba's usual folders, else under the temp folder, else nowhere."""
    with suppress(RuntimeError):  # how numba says that it can write to none
        return _Cache(function)
    with suppress(RuntimeError, OSError):
        return _cache_in(_private_folder(), function)
    return NullCache()


def has_cache() -> bool:
    return not isinstance(cache_for(has_cache), NullCache)


def _cache_in(folder: Path, function: Callable[..., Any]) -> FunctionCache:
    usual, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        return _Cache(function)
    finally:
        config.CACHE_DIR = usual  # the setting also rules the user's own numba functions


def _private_folder() -> Path:
    """The cache holds pickles, so whoever can write to it can run code as this user."""
    user = os.geteuid() if hasattr(os, "geteuid") else None  # Windows has a temp folder per user
    folder = Path(tempfile.gettempdir(), f"gpubalance-kernels-{user}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    private = stat.S_ISDIR(found.st_mode) and found.st_uid == user and not found.st_mode & 0o077
    if user is not None and not private:
        raise PermissionError(f"{folder} is not this user's alone")
    return folder
