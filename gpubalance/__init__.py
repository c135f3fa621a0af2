"""How far is a GPU-cluster scheduling heuristic from optimal? With proof.

    import gpubalance as gb

    instance = gb.generate("mixed", jobs=20, nodes=3, seed=1)
    print(gb.compare(instance, ["cpsat", "graph", "lpt"]))

The public API is the names in `__init__.pyi`. Every other module may change.
"""

from importlib.metadata import version

import lazy_loader

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "SchedulingEnv"]  # that one needs an extra
__version__ = version("gpubalance")
