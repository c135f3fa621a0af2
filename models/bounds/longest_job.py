"""No job ends before its release plus its fastest duration."""

from gpubalance.instances.arrays import Arrays
from gpubalance.schedules.bound import Bound
from gpubalance.schedules.goal import MAKESPAN


def longest_job_bound(arrays: Arrays) -> Bound:
    return Bound(MAKESPAN, arrays.time((arrays.release + arrays.fastest).max()), "longest job")
