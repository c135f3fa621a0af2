"""Methods by name. A new one is one file and one line in `BUILT_IN`."""

import importlib
import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from gpubalance.instances.arrays import Arrays
from gpubalance.instances.files.errors import InputError, unknown
from gpubalance.schedules.incumbent import Search

MethodLike = str | Callable[..., Any]


@dataclass(frozen=True)
class BuiltIn:
    """A method of this package. Its code is imported only when it runs."""

    name: str
    target: str
    online: bool = False
    time_limit: float | None = None  # when neither a time nor iterations are given
    size_module: str | None = None  # only an exact model has one
    parameters: Mapping[str, Any] = field(default_factory=dict)

    @property
    def exact(self) -> bool:
        return self.size_module is not None

    def load(self) -> Search:
        module, function = self.target.split(":")
        search = getattr(importlib.import_module(f"gpubalance.{module}"), function)
        accepted = list(inspect.signature(search).parameters)[4:]
        for name in self.parameters:
            if name not in accepted:
                raise unknown(f"parameter of {self.name}:", name, accepted or ["(it has none)"])
        return partial(search, **self.parameters)

    def needs_own_process(self, arrays: Arrays) -> bool:
        """Whether it could overrun its deadline. Raises `TooLargeError` past its size limit."""
        if self.size_module is None:
            return False
        size = importlib.import_module(f"gpubalance.{self.size_module}")
        size.refuse_if_too_large(arrays)
        return size.can_overrun(arrays)


@dataclass(frozen=True)
class UsersOwn:
    """A user's function, or its address as `file.py:function` or `module:function`."""

    name: str
    source: MethodLike
    parameters: Mapping[str, Any] = field(default_factory=dict)


Method = BuiltIn | UsersOwn

_BASELINES = "round-robin random fifo sjf least-allocated best-fit tetris most-even"
BUILT_IN = {
    method.name: method
    for method in (
        BuiltIn("cpsat", "models.cpsat.search:search", False, 30, "models.cpsat.size"),
        BuiltIn("milp", "models.bounds.milp_subsets:search", False, 30, "models.milp.size"),
        BuiltIn("graph", "heuristics.graph.search:search", time_limit=10),
        BuiltIn("lpt", "heuristics.lpt:search"),
        *(
            BuiltIn(name, f"heuristics.learned.policy:{name.replace('-', '_')}", online=True)
            for name in ("gnn-ddqn", "mlp-ddqn", "gnn-dqn")
        ),
        *(
            BuiltIn(name, f"heuristics.online.baselines:{name.replace('-', '_')}", online=True)
            for name in _BASELINES.split()
        ),
    )
}


def find_method(method: MethodLike | Method, parameters: Mapping[str, Any] | None = None) -> Method:
    """The method meant by a function, or by a name with optional `+parameter=value` parts."""
    given = dict(parameters or {})
    if isinstance(method, BuiltIn | UsersOwn):
        return replace(method, parameters={**method.parameters, **given})
    if callable(method):
        return UsersOwn(_function_name(method), method, given)
    if not isinstance(method, str):
        raise InputError(f"a method is a name or a function, not {method!r:.80}.")
    name = method.strip()
    address, written = split_parameters(name)
    if ":" in address:
        return UsersOwn(name, address, written | given)
    if address.lower() not in BUILT_IN:
        raise unknown("method", address, [*BUILT_IN, "file.py:function"])
    return replace(BUILT_IN[address.lower()], name=name, parameters=written | given)


def split_parameters(name: str) -> tuple[str, dict[str, Any]]:
    """`tetris+queue=gpu` as `tetris` and its parameters."""
    parameters: dict[str, Any] = {}
    while "=" in (last := name.rpartition("+"))[2] and last[0]:
        name, (key, _, value) = last[0], last[2].partition("=")
        try:
            parameters[key] = json.loads(value)
        except ValueError:
            parameters[key] = value
    return name, parameters


def _function_name(function: Callable[..., Any]) -> str:
    if isinstance(function, partial):
        settings = "".join(f"+{key}={value}" for key, value in function.keywords.items())
        return _function_name(function.func) + settings[:60]
    return getattr(function, "__name__", type(function).__name__)
