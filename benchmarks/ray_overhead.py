"""A3C on a two-node Ray cluster against a local run on the same cores, and what one exchange costs.

Run it where only loopback exists, so that Ray cannot call out:

    unshare --map-root-user --net sh -c 'ip link set lo up && python benchmarks/ray_overhead.py'

Other arguments go to the trainer.
"""

import argparse
import os
import socket
import statistics
import tempfile
from pathlib import Path

from measure import Measured, train

from hogwild.cluster.connection import offline_environment, ray_api
from hogwild.machine import usable_cores

parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
parser.add_argument("--seconds", type=float, default=40, help="for each measurement of speed; 0 skips them")
parser.add_argument("--solve", type=int, nargs="+", default=[], metavar="SEED", help="train these to solved on Ray")
parser.add_argument("--keep", type=Path, help="keep the runs in this new folder")
args, extra = parser.parse_known_args()
if [name for _, name in socket.if_nameindex() if name.startswith(("en", "eth", "wl"))]:
    parser.error("run this in a network namespace that has only loopback")


def mean(run: Measured, key: str) -> float:
    return statistics.mean(record[key] for record in run.records if key in record)


def report(run: Measured, local: float) -> None:
    print(f"local {local:,.0f} steps/s; Ray {run.training_rate():,.0f} steps/s, {run.training_rate() / local:.0%}")
    print(f"staleness {mean(run, 'cluster/staleness'):.1f} updates; {mean(run, 'cluster/dropped_share'):.1%} dropped")


with tempfile.TemporaryDirectory() as scratch:
    folder, words = args.keep or Path(scratch), ["--env", "BipedalWalker-v3", *extra]
    local = args.seconds and train(folder / "local", *words, "--max-seconds", args.seconds).training_rate()
    os.environ.update(offline_environment(Path(scratch)))
    ray_api()
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=max(usable_cores() // 2, 1), include_dashboard=False, object_store_memory=2**28)
        words += ["--ray-address", cluster.address]
        if args.seconds:
            report(train(folder / "ray", *words, "--max-seconds", args.seconds), local)
        for seed in args.solve:
            run = train(folder / str(seed), *words, "--seed", seed, "--stop-when-solved", "--max-seconds", 300)
            print("seed {}: {status} after {steps:,} steps: {best_reward:.1f}".format(seed, **run.summary), flush=True)
    finally:
        cluster.shutdown()
