"""hogwild report: writes one page for a reviewer, and its figures as JSON."""

import argparse
import hashlib
import shlex
from dataclasses import replace
from typing import Any

from hogwild.cli.playing import play_request
from hogwild.export.c_header import flash_bytes
from hogwild.export.formats import check_target
from hogwild.export.program import Program
from hogwild.paths import check_suffix
from hogwild.playback.playing import Playback
from hogwild.playback.scoring import vary_table
from hogwild.reporting.console import Console
from hogwild.review.measuring import Review
from hogwild.review.page import page
from hogwild.review.verdict import findings
from hogwild.utils import write_json, write_output


def _about(playback: Playback) -> dict[str, Any]:
    model = playback.model
    content = playback.path.read_bytes()
    return {
        "path": str(playback.path),
        "sha256": hashlib.sha256(content).hexdigest(),
        "bytes": len(content),
        "flash_bytes": None
        if model.config.network.own_code
        else flash_bytes(Program(next(iter(model.policies.values())), model.config)),
        "steps": model.counters.steps,
        "algo": model.config.algo,
        "robust": model.config.get("env.robust", False),
    }


def report(arguments: argparse.Namespace) -> None:

    console = Console()
    request = play_request(arguments)
    path = arguments.out.absolute()
    check_suffix(path, "--out", ".html", ".htm")
    show = console.progress if console.live else console.say
    playback = Playback(request, "report")
    review = Review(playback, show)
    check_target(playback.model, path)
    about = _about(playback)
    figures, traces = review.run()
    if request.vary:
        show("Scoring each point of --vary")
        figures["vary"] = vary_table(replace(request, num_episodes=figures["no_fault"]["episodes"]), playback)
    figures |= {"model": about, "fallback": arguments.fallback, "command": shlex.join(["hogwild", *arguments.words])}
    figures["title"] = playback.task.title
    if arguments.baseline:  # as the user named it, with no folder of this machine
        figures["baseline"]["name"] = arguments.baseline
    figures["verdict"] = verdict = findings(figures, about["robust"])
    write_output(path, page(figures, traces).encode(errors="replace"))
    write_json(path.with_name("report.json"), figures)
    console.say("\n  ".join([verdict["headline"], *verdict["losses"], *verdict["advice"]]))
    console.say(f"Report: {arguments.out}")
