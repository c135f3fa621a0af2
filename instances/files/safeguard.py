"""No work is lost to a file that cannot be written: try it first, and else save it elsewhere."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from gpubalance.instances.errors import InputWarning, WriteError, writing
from gpubalance.instances.files.destination import try_writing

Save = Callable[[Path], object]


@dataclass
class Safeguard:
    """What a piece of work is to write, and the message for each file that it could not."""

    outputs: set[Path] = field(default_factory=set)
    failures: dict[Path, str] = field(default_factory=dict)
    lost: bool = False  # whether a file reached neither its path nor the temp folder
    _folders: dict[Path, str] = field(default_factory=dict)

    def fallback(self, path: Path) -> Path:
        """Files of one folder stay together, so that a training can resume from there."""
        if path.parent not in self._folders:
            self._folders[path.parent] = tempfile.mkdtemp(prefix="gpubalance-rescued-")
        return Path(self._folders[path.parent], path.name)


_current: ContextVar[Safeguard | None] = ContextVar("safeguard", default=None)


@contextmanager
def safeguarded(
    *outputs: str | os.PathLike[str] | None, with_folders: bool = False
) -> Iterator[Safeguard]:
    """Around the work that ends in these files, and the printing of its result.

    Entering fails if one cannot be written. If one fails later all the same, it goes to the temp
    folder and the block runs on; leaving the outermost block then says where it is.

    Args:
        with_folders: The work makes the folders that are missing.
    """
    for path in (paths := [Path(output) for output in outputs if output]):
        with writing(path):
            try_writing(path, with_folders)
    outer = _current.get()
    with nullcontext(outer) if outer else _new_safeguard() as guard:
        guard.outputs.update(paths)
        yield guard


def save_or_rescue(path: Path, save: Save) -> None:
    """`save(path)`, which a safeguard repeats in the temp folder if it fails."""
    if (guard := _current.get()) is None:
        save(path)
        return
    token = _current.set(None)  # `save` may itself come here
    try:
        save(path)
        guard.failures.pop(path, None)
    except WriteError as error:
        guard.failures[path] = f"{error} {_rescue(guard, path, save)}"
        if path not in guard.outputs:
            raise WriteError(guard.failures[path]) from None  # the work may go on to read it
    finally:
        _current.reset(token)


@contextmanager
def _new_safeguard() -> Iterator[Safeguard]:
    token = _current.set(guard := Safeguard())
    try:
        yield guard
    except BaseException as error:
        # Ctrl-C or another error must not hide where the work went.
        for failure in guard.failures.values():
            if failure != str(error):
                warnings.warn(failure, InputWarning, stacklevel=1)
        raise
    finally:
        _current.reset(token)
    if guard.failures:
        raise WriteError("\n".join(guard.failures.values()))


def _rescue(guard: Safeguard, path: Path, save: Save) -> str:
    try:
        save(fallback := guard.fallback(path))
    except (WriteError, OSError):
        guard.lost = True
        return "Nor could the temp folder take it."
    return f"It is saved as {fallback}"
