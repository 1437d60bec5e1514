"""Reads the flags that eval, play, report and export share."""

import argparse
import dataclasses

from hogwild.config.values import parse_env_kwargs
from hogwild.playback.request import PlayRequest


def play_request(arguments: argparse.Namespace) -> PlayRequest:
    values = {item.name: getattr(arguments, item.name, None) for item in dataclasses.fields(PlayRequest)}
    values["env_kwargs"] = parse_env_kwargs(values["env_kwargs"])
    return PlayRequest(**{name: value for name, value in values.items() if value is not None})
