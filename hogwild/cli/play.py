"""hogwild play: shows a model in a window, or records it."""

import argparse

from hogwild.cli.playing import play_request
from hogwild.playback.watching import watch


def play(arguments: argparse.Namespace) -> None:
    watch(play_request(arguments), arguments.video, arguments.trace)
