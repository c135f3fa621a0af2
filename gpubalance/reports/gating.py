"""`gate`: run a study afresh, judge its thresholds, and write the verdict for a CI system."""

import html
import re
import tempfile
from collections.abc import Sequence
from xml.etree import ElementTree

from gpubalance.evaluation.methods import MethodLike
from gpubalance.instances.files.errors import InputError
from gpubalance.instances.files.table import write_frame
from gpubalance.instances.files.text import PathLike, write_text
from gpubalance.schedules.budget import Progress, silent
from gpubalance.studies.gate import GateResult, judge_study
from gpubalance.studies.runner import Runner
from gpubalance.studies.store import Store
from gpubalance.studies.study import Study
from gpubalance.studies.study_file import read_study


def gate(
    file: PathLike,
    *,
    out: PathLike | None = None,
    references: PathLike | None = None,
    update_references: bool = False,
    junit: PathLike | None = None,
    markdown: PathLike | None = None,
    methods: Sequence[MethodLike] = (),
    scheduler: str | None = None,
    parallel: int | None = None,
    progress: Progress | None = None,
) -> GateResult:
    """Judge each threshold of a study file. In pytest: `gate("gate.toml").assert_passed()`.

    The methods always run afresh. Only references are kept.

    Args:
        file: The study, as TOML, with its thresholds.
        out: A folder that keeps the references found and runs.csv; by default a temporary one.
        references: The file of saved references; by default the one that the study names.
        update_references: Prove its bounds afresh, and rewrite it. Nothing else changes it.
        junit: Where to write the verdict as JUnit XML.
        markdown: Where to write it as Markdown.
        methods: More methods beside the file's.
        scheduler: The address of a Dask scheduler.
        parallel: How many local runs at once.
        progress: Called with a short message as each run ends.
    """
    design = read_study(file, methods, references)
    if not design.thresholds:
        raise InputError(f"{file}: there are no [[thresholds]], so the gate has nothing to judge.")
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(design, Store(out or scratch), scheduler, parallel, progress or silent)
        runs = runner.runs(runner.references(update_references), rerun=True)
        write_frame(runner.store.folder / "runs.csv", runs)
    verdict = judge_study(design, Study(runs, runner.performed))
    if junit:
        write_text(junit, _junit(verdict))
    if markdown:
        write_text(markdown, _markdown(verdict))
    return verdict


def _junit(verdict: GateResult) -> str:
    failures = sum(judgement.outcome != "passed" for judgement in verdict.judgements)
    counts = {"tests": str(len(verdict.judgements)), "failures": str(failures), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="gpubalance gate")
    for judgement in verdict.judgements:
        case = ElementTree.SubElement(
            suite, "testcase", classname="gate", name=_printable(judgement.name)
        )
        if judgement.outcome != "passed":
            failure = ElementTree.SubElement(
                case, "failure", type=judgement.outcome, message=judgement.detail
            )
            failure.text = "\n".join(map(_printable, judgement.offender_lines()))
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _markdown(verdict: GateResult) -> str:
    lines = [
        f"## Gate {verdict.outcome}",
        "",
        "| outcome | threshold | measured |",
        "|---|---|---|",
    ]
    lines += [
        f"| {j.outcome} | {_escaped(j.name)} | {_escaped(j.detail)} |" for j in verdict.judgements
    ]
    for judgement in verdict.judgements:
        if judgement.offenders:
            lines += ["", f"### {_escaped(judgement.name)}", ""]
            lines += [f"    {_printable(line)}" for line in judgement.offender_lines()]
    return "\n".join(lines) + "\n"


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", html.escape(_printable(text), quote=False))
