from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpubalance.cli import options
from gpubalance.cli.output import print_json, showing_progress


def command(
    file: Annotated[Path, Argument(metavar="STUDY", help="The study, as TOML.")],
    out: Annotated[Path, Option(help="The folder that keeps it. Run again to resume.")],
    scheduler: options.Scheduler = None,
    parallel: options.Parallel = None,
    json: options.Json = False,
) -> None:
    """Run every method on every instance, and write runs.csv and report.html."""
    from json import loads

    from gpubalance.reports.studying import study

    with showing_progress() as progress:
        done = study(file, out, scheduler=scheduler, parallel=parallel, progress=progress)
    counts = {
        "runs": len(done.runs),
        "performed": done.performed,
        "failed": int(done.runs["makespan"].isna().sum()),
    }
    if json:
        gaps = {
            m: loads(done.gaps(m).reset_index().to_json(orient="records")) for m in done.metrics
        }
        print_json(counts | {"gaps": gaps})
    else:
        print(done)
        print(
            "\n{runs} runs, {performed} of them now; {failed} failed.".format(**counts),
            f"See {out / 'report.html'}",
        )
