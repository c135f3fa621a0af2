"""How narrow the gaps are in all three objectives: the table in docs/bounds.md.

GPUBALANCE_DATA=FOLDER python -m benchmarks.ranges [PART ...]
"""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import gpubalance as gb
from benchmarks.suite import DATA

_BASELINES = ["lpt", "best-fit", "round-robin"]
_LOAD = 0.9


def at_load(kind: str, **options: Any) -> gb.Instance:
    """A trace whose arrivals are spread so that its work, by the energy LP, fills 90% of their span."""
    warnings.simplefilter("ignore", gb.InputWarning)
    work = gb.bound(gb.import_trace(kind, arrivals=False, **options), time_limit=1).value
    span = max(job.release for job in gb.import_trace(kind, arrivals=True, **options).jobs)
    return gb.import_trace(kind, arrivals=True, compress=span * _LOAD / work, **options)


def traces() -> dict[str, gb.Instance]:
    alibaba = DATA / "traces/alibaba-2023"
    with tempfile.TemporaryDirectory() as folder:
        nodes = Path(folder, "nodes.csv")
        nodes.write_text("name,gpu_type,gpu,count\nv,v100,8,3\np,p100,8,3\nk,k80,8,3\n")
        gavel = at_load("gavel", jobs=DATA / "traces/gavel/0e4a51.trace", nodes=nodes)
    files = {
        "jobs": alibaba / "openb_pod_list_default.csv",
        "nodes": alibaba / "openb_node_list_gpu_node.csv",
    }
    return {
        "Gavel": gavel,
        "Alibaba 2023": at_load("alibaba-2023", max_jobs=1000, max_nodes=6, **files),
    }
