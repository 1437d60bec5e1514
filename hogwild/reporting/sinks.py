"""Where metric records go: metrics.jsonl, TensorBoard, and Weights & Biases."""

import dataclasses
import json
import os
import warnings
from pathlib import Path
from typing import Any

import torch

from hogwild.config.schema import Config
from hogwild.model import restore_policy
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.metrics import Record


class Sink:
    name = ""

    def write(self, record: Record) -> None: ...

    def saved(self, state: Checkpoint) -> None:
        """Called with each checkpoint."""

    def close(self, exit_code: int) -> None: ...


class JsonLines(Sink):
    def __init__(self, path: Path) -> None:
        self.name = path.name
        self.path = path
        path.touch()

    def write(self, record: Record) -> None:
        """It first drops any half line, which a kill or a full disk may have left."""
        with self.path.open("a+b") as file:
            start = file.seek(max(file.tell() - 2**16, 0))
            file.truncate(start + file.read().rfind(b"\n") + 1)
            file.write(json.dumps(record, allow_nan=False).encode() + b"\n")


class TensorBoard(Sink):
    name = "TensorBoard"

    def __init__(self, folder: Path, state: Checkpoint) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # After a resume, events from beyond the checkpoint are hidden rather than drawn twice.
        self.writer = SummaryWriter(str(folder), purge_step=state.counters.steps + 1, flush_secs=10)
        first = next(iter(state.policies.values()))
        policy = restore_policy(first.spec, state.config, first.weights)
        with warnings.catch_warnings(action="ignore"):
            starts = torch.zeros(1, 1, dtype=torch.bool)
            self.writer.add_graph(policy, (torch.zeros(1, policy.input_size).float(), policy.initial_state(1), starts))

    def write(self, record: Record) -> None:
        for key, value in record.items():
            if key != "steps":
                self.writer.add_scalar(key, value, record["steps"])

    def saved(self, state: Checkpoint) -> None:
        for name, policy in state.policies.items():
            prefix = "weights" if len(state.policies) == 1 else f"weights/{name}"
            for key, weights in policy.weights.items():
                self.writer.add_histogram(f"{prefix}/{key}", weights, state.counters.steps, max_bins=64)

    def close(self, exit_code: int) -> None:
        self.writer.close()


class WeightsAndBiases(Sink):
    name = "W&B"

    def __init__(self, folder: Path, config: Config) -> None:
        if config.wandb.mode == "offline":
            # Otherwise the client reports its own errors over the network, even when offline.
            os.environ["WANDB_ERROR_REPORTING"] = "false"
        import wandb

        # The id is kept, so that a resumed run goes on in the same W&B run.
        id_file = folder / "wandb_id"
        if not id_file.exists():
            id_file.write_text(os.urandom(8).hex())
        mode: Any = config.wandb.mode
        self.run = wandb.init(
            project=config.wandb.project,
            entity=config.wandb.entity,
            mode=mode,
            name=folder.name,
            dir=folder,
            id=id_file.read_text(),
            resume="allow" if mode == "online" else None,
            config=dataclasses.asdict(config),
            reinit="create_new",
            settings=wandb.Settings(console="off", silent=True, x_disable_machine_info=mode == "offline"),
        )
        self.run.define_metric("*", step_metric="steps")

    def write(self, record: Record) -> None:
        self.run.log(dict(record))

    def close(self, exit_code: int) -> None:
        self.run.finish(exit_code)
