"""hogwild report: writes one page for a reviewer, and its figures as JSON."""

import argparse
import dataclasses
import hashlib
import json
import shlex
from typing import Any

from hogwild.cli.playing import play_request, short_task
from hogwild.errors import UsageError
from hogwild.export.c_header import flash_bytes
from hogwild.export.formats import check_target
from hogwild.export.program import Program
from hogwild.playback.request import as_rule
from hogwild.playback.scoring import vary_table
from hogwild.reporting.console import Console
from hogwild.review.measuring import Review
from hogwild.review.verdict import findings
from hogwild.utils import write_output


def _about(review: Review) -> dict[str, Any]:
    model, content = review.model, review.path.read_bytes()
    return {
        "path": str(review.path),
        "sha256": hashlib.sha256(content).hexdigest(),
        "bytes": len(content),
        "flash_bytes": None
        if model.config.network.own_code
        else flash_bytes(Program(*model.policies.values(), model.config)),
        "steps": model.counters.steps,
        "algo": model.config.algo,
        "robust": model.config.get("env.robust", False),
    }


def report(arguments: argparse.Namespace) -> None:
    from hogwild.review.page import page

    console, request, path = Console(), play_request(arguments), arguments.out.absolute()
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--out must end in .html, not {path.name}.")
    show = console.progress if console.live else console.say
    review = Review(request, as_rule(arguments.baseline, "baseline"), bool(arguments.baseline), show)
    check_target(review.model, path)
    about, (figures, traces) = _about(review), review.run()
    if request.vary:
        show("Scoring each point of --vary")
        fewer = dataclasses.replace(request, num_episodes=figures["no_fault"]["episodes"])
        figures["vary"] = vary_table(fewer, arguments.baseline)
    figures |= {"model": about, "fallback": arguments.fallback, "command": shlex.join(["hogwild", *arguments.words])}
    figures["title"] = short_task(review.task)
    if arguments.baseline:  # as the user named it, with no folder of this machine
        figures["baseline"]["name"] = arguments.baseline
    figures["verdict"] = verdict = findings(figures, about["robust"])
    write_output(path, page(figures, traces).encode(errors="replace"))
    write_output(path.with_name("report.json"), json.dumps(figures, indent=1, default=repr).encode())
    console.say("\n  ".join([verdict["headline"], *verdict["losses"], *verdict["advice"]]))
    console.say(f"Report: {arguments.out}")
