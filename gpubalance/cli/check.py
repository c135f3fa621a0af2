from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from gpubalance.cli import options
from gpubalance.cli.output import print_json, print_metrics
from gpubalance.evaluation.gap_table import gap_text
from gpubalance.schedules.result import bound_text


def command(
    instance: options.InstanceFile,
    schedule: Annotated[Path, Argument(help="A result, or a CSV file of job, node, start.")],
    gaps: Annotated[bool, Option("--gaps", help="Also prove bounds and give the gaps.")] = False,
    time_limit: Annotated[
        float, Option(help="Seconds for missing devices, and again for gaps.")
    ] = 10,
    json: options.Json = False,
) -> None:
    """Judge a schedule: every violation, or the metrics."""
    from gpubalance.evaluation.check import check

    verdict = check(instance, schedule, gaps=gaps, time_limit=time_limit)
    if json:
        print_json(verdict.to_dict())
    else:
        words = {"yes": "valid", "no": f"invalid: {len(verdict.violations)} violation(s)"}
        print(words.get(verdict.answer, verdict.answer), *verdict.violations, sep="\n")
        print_metrics(verdict.metrics)
        for name, gap in verdict.gaps.items():
            scope = "".join(f" with {capped} <= {cap}" for capped, cap in gap.caps.items())
            print(f"{'gap':12}{name} {gap_text(name, gap)} (bound {bound_text(gap.bound)}{scope})")
    raise Exit(0 if verdict else 1)
