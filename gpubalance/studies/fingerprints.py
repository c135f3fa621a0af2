"""Hashes of content, by which a stored run is known to be still the right one."""

import ast
import hashlib
import inspect
from collections import namedtuple
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from gpubalance.methods.built_in import BuiltIn
from gpubalance.methods.registry import Method
from gpubalance.methods.users_own import source_file
from gpubalance.schedules.budget import Budget

# The `package_fingerprint` of 0.1.0, whose stored runs are taken over where today's heuristics give
# the same schedules. The runner knows where they do not.
_FIRST_RELEASE = "e2e50a3c06cd31b8946b1fe97f85e056"
# Keys are of the text of these, so they stay as that release spelt them.
_FIRST_TARGETS = {"milp": "models.bounds.milp_subsets:search"}
Settings = namedtuple("Settings", "time_limit iterations seed workers cold")
_DECIDE_RESULTS = "evaluation references methods heuristics models schedules instances".split()  # noqa: SIM905


class Keys(NamedTuple):
    """Where a piece of work is stored, and where the first release stored it."""

    present: str
    released: str


def keys_of(*parts: object) -> Keys:
    return Keys(digest(*parts, package_fingerprint()), digest(*parts, _FIRST_RELEASE))


def limits_of(budget: Budget) -> Settings:
    return Settings(budget.time_limit, budget.iterations, budget.seed, budget.workers, False)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def package_fingerprint() -> str:
    """The version and the code that decides results, since a checkout changes between versions."""
    folders = (Path(str(files(f"gpubalance.{name}"))) for name in _DECIDE_RESULTS)
    paths = (path for folder in folders for path in sorted(folder.rglob("*")))
    code = [path.read_bytes() for path in paths if path.suffix in (".py", ".npz")]
    return digest(version("gpubalance"), code)


def method_fingerprint(method: Method) -> str:
    # A parameter may name a file, such as weights, whose content matters.
    parameters = sorted(
        (key, repr(value), Path(value).read_bytes() if _is_file(value) else None)
        for key, value in method.parameters.items()
    )
    if isinstance(method, BuiltIn):
        return digest(_FIRST_TARGETS.get(method.key, method.target), parameters)
    if isinstance(method.source, str):
        return digest(method.source.rpartition(":")[2], _code(source_file(method)), parameters)
    code = _code(_defining_file(method.source))
    return digest(cloudpickle.dumps(method.source), code, parameters)


def _is_file(value: Any) -> bool:
    with suppress(OSError, ValueError):
        return isinstance(value, str) and Path(value).is_file()
    return False


def _defining_file(function: Any) -> Path | None:
    while isinstance(function, partial):
        function = function.func
    with suppress(TypeError):
        name = inspect.getsourcefile(function if inspect.isroutine(function) else type(function))
        return Path(name) if name and Path(name).is_file() else None
    return None


def _code(path: Path | None) -> list[bytes]:
    """The file, and the user's own modules that it imports, directly or not."""
    if path is None:
        return []
    root = path.parent
    while (root / "__init__.py").exists() and root != root.parent:
        root = root.parent
    found, queue = {path: path.read_bytes()}, [path]
    while queue:
        file = queue.pop()
        for name in _imported_names(found[file]):
            for folder in (root, path.parent, file.parent, file.parent.parent):
                stem = folder.joinpath(*name.split("."))
                for other in (stem.with_name(f"{stem.name}.py"), stem / "__init__.py"):
                    if other not in found and other.is_file():
                        found[other] = other.read_bytes()
                        queue.append(other)
    return list(found.values())


def _imported_names(source: bytes) -> list[str]:
    names = []
    with suppress(SyntaxError, ValueError):  # the run reports it
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                parent = getattr(node, "module", None) or ""
                names += [parent, *(f"{parent}.{alias.name}".lstrip(".") for alias in node.names)]
    return [name for name in names if name and not name.startswith("gpubalance")]
