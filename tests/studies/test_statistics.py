"""What the lowest versions in pyproject.toml are there for."""

import pandas as pd
import pytest

from gpubalance.analysis.statistics import CASE, pair_up


def test_wilcoxon_is_exact_with_tied_differences():
    # The ranks are 2, 2, 2, 4.5, 4.5 and 6. Of the 64 ways to sign them, 4 have at most 2 on the
    # minus side, so p is 2 × 4/64. SciPy 1.14 takes the ranks for 1 to 6, and gives 2 × 3/64.
    rows = [
        dict.fromkeys(CASE, case) | {"method": method, "makespan": 1, "imbalance": value}
        for case, difference in enumerate([1, 1, -1, 2, 2, 3])
        for method, value in (("a", 5 + difference), ("b", 5))
    ]
    assert pair_up(pd.DataFrame(rows), "imbalance")["p"].item() == pytest.approx(8 / 64)
