"""Text in and out: UTF-8, written atomically, with failures as `InputError`."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gpubalance.instances.files.errors import InputError
from gpubalance.instances.limits import MAX_FILE_BYTES

PathLike = str | os.PathLike[str]


def read_text(path: PathLike) -> str:
    """The whole of a UTF-8 file, without its byte order mark."""
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20:,} MiB.")
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path that becomes `path` if the block succeeds, so no half file is ever seen."""
    target = Path(path)
    scratch = target.parent / f".{uuid.uuid4().hex}{target.suffix}"
    try:
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}.") from None


def make_folder(path: PathLike) -> Path:
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot make this folder: {error.strerror}.") from None
    return Path(path)


def write_text(path: PathLike, text: str | Iterable[str]) -> None:
    """Write a string, or its pieces, atomically."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        file.writelines([text] if isinstance(text, str) else text)
