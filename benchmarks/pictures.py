"""The pictures of the README and docs: python -m benchmarks.pictures"""

import gpubalance as gb
from gpubalance.instances.examples import example

if __name__ == "__main__":
    instance = example()
    best = gb.solve(instance, "cpsat", iterations=20_000)
    gb.plot(instance, best).savefig("docs/example.png", dpi=90)
    gb.plot_graph(instance, best).savefig("docs/graph.png", dpi=90)
