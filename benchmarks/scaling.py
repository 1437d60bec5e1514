"""Time to a score against workers and GPUs, on this machine. It needs to be idle.

    python benchmarks/scaling.py                                    # the walker, on 2, 4, 8 ... of this machine's cores
    python benchmarks/scaling.py --workers 16 --gpus 0 1 2 --env ALE/Pong-v5 --score 18 --cap 1800
    python benchmarks/scaling.py --costs --workers 2 16 64          # what each part costs, and the memory

Other arguments go to the trainer.
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import Measured, train

from hogwild import Extension
from hogwild.machine import usable_cores

COST_SECONDS = 40


class Clock(Extension):
    """Notes when a worker first learns, and logs the processor time of its reads and writes of the shared weights."""

    def __init__(self) -> None:
        self.seconds = self.writes = 0.0
        self.began: float | None = None

    def timed(self, call: Callable[..., None], is_write: bool) -> Callable[..., None]:
        def timed_call(*arguments: Any, **keywords: Any) -> None:
            began = time.thread_time()
            call(*arguments, **keywords)
            self.seconds += time.thread_time() - began
            self.writes += is_write

        return timed_call

    def after_update(self, experience: Any) -> dict[str, float] | None:
        if self.began is None:
            Path(f"started-{os.getpid()}").touch()
            self.began = time.thread_time()
            for replica in self.process.store.replicas.values():
                replica.pull = self.timed(replica.pull, False)
                replica.optimizer.step = self.timed(replica.optimizer.step, True)
        if not self.writes:
            return None
        return {
            "write_seconds": self.seconds / self.writes,
            "write_share": self.seconds / (time.thread_time() - self.began),
        }


def costs(folder: Path, words: list[Any]) -> str:
    launched = time.time()
    run = train(folder, *words, "--max-seconds", COST_SECONDS, "--extension", f"{Path(__file__).resolve()}:Clock")
    start = max(path.stat().st_mtime for path in folder.glob("started-*")) - launched
    last = [record for record in run.records if "train/write_seconds" in record][-1]
    cores = run.cores_by_role(COST_SECONDS / 3, COST_SECONDS * 0.9)
    return (
        f"all learn after {start:.1f} s; {max(total for *_, total in run.memory) / 1e9:.2f} GB; "
        f"supervisor {cores['supervisor']:.1%} and evaluator {cores['evaluator']:.1%} of a core; "
        f"a read and a write {last['train/write_seconds'] * 1e6:.0f} us, {last['train/write_share']:.1%} of a worker; "
        f"{run.training_rate() / cores['workers']:,.0f} steps for each second of the workers' processor time"
    )


def time_to_score(run: Measured) -> float:
    return run.seconds if run.summary["status"] == "solved" else float("inf")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--env", default="BipedalWalker-v3")
    parser.add_argument("--score", type=float, help="by default, the environment's threshold")
    parser.add_argument("--workers", type=int, nargs="+", help="by default, powers of two up to the cores")
    parser.add_argument("--gpus", type=int, nargs="+", default=[0], help="the numbers of GPUs to try")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--cap", type=float, default=300, help="seconds for each run")
    parser.add_argument("--costs", action="store_true")
    args, extra = parser.parse_known_args()
    counts = args.workers or [2**power for power in range(1, max(usable_cores().bit_length(), 2))]
    print(f"{args.env} on {usable_cores()} cores")
    medians = []
    for workers, gpus in itertools.product(counts, args.gpus):
        name = f"{workers} workers, {gpus} GPUs"
        words = ["--env", args.env, "--workers", workers, "--gpu-ids", *(range(gpus) or [-1]), *extra]
        with tempfile.TemporaryDirectory() as scratch:
            if args.costs:
                print(f"{name}: {costs(Path(scratch, 'costs'), words)}", flush=True)
                continue
            words += ["--stop-when-solved", "--max-seconds", args.cap]
            words += [] if args.score is None else ["--solved-reward", args.score]
            times = []
            for seed in args.seeds:
                run = train(Path(scratch, str(seed)), *words, "--seed", seed)
                times.append(time_to_score(run))
                print(
                    "{}, seed {}: {status} in {:.1f} s and {steps:,} steps".format(
                        name, seed, run.seconds, **run.summary
                    ),
                    flush=True,
                )
        medians.append(statistics.median(times))
        print(f"{name}: median {medians[-1]:.1f} s, {medians[0] / medians[-1]:.2f} times as fast as the first")


if __name__ == "__main__":
    main()
