"""A batched simulator against one copy, Stable-Baselines3, the processor's own rate and a larger batch.

Each part trains on the contest's `springs`. Needs the `compare` extra, and an idle machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import field
from contest import by_model, by_rule, mean_return
from measure import Measured, train

COPIES, STEPS, EPOCHS, MINIBATCH, WIDTH = 512, 32, 2, 2048, 64  # our defaults for a batch, on two cores
MORE_EPOCHS = 8
CORES = len(os.sched_getaffinity(0))


def run(form: str, *words: object, checkout: Path | None = None) -> Measured:
    task = "--env", f"{field.__file__}:{form}", "--env-kwargs", "task=springs"
    return train(Path(tempfile.mkdtemp(dir=scratch), form), *task, "--seed", args.seed, *words, checkout=checkout)


def score(trained: Measured) -> float:
    problem = field.Springs()
    ours = mean_return(problem, by_model(trained.folder / "run/best.dat"), 10**6)
    return mean_return(problem, by_rule(problem), 10**6) / ours


def against_one_copy() -> None:
    one, many = run("one", "--max-seconds", args.seconds), run("many", "--max-seconds", args.seconds / 3)
    rate = one.training_rate()
    print(f"one: {rate:,.0f} steps/s; scores {score(one):.3f} in {args.seconds:g} s")
    print(f"many: {many.training_rate():,.0f} steps/s, {many.training_rate() / rate:.1f} x; ", end="")
    print(f"scores {score(many):.3f} in a third of that")
    if args.release:
        other = run("one", "--max-seconds", args.seconds / 2, checkout=args.release).training_rate()
        print(f"one, with {args.release}: {other:,.0f} steps/s, so this makes {rate / other:.2f} x")


def stable_baselines_rate() -> float:
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecEnv

    class Batch(VecEnv):
        """As cheap as its interface allows: no ending is reported, so it makes no `info` for each copy."""

        def __init__(self) -> None:
            self.many, self.infos = field.many("springs", COPIES), [{} for _ in range(COPIES)]
            super().__init__(COPIES, self.many.single_observation_space, self.many.single_action_space)

        def reset(self):
            return self.many.reset(seed=0)[0]

        def step(self, actions):
            return *self.many.step(actions)[:3], self.infos

        def get_attr(self, *_):
            return [None] * COPIES

        step_async = step_wait = close = set_attr = env_method = env_is_wrapped = get_attr

    model = PPO("MlpPolicy", Batch(), n_steps=STEPS, batch_size=MINIBATCH, n_epochs=EPOCHS, device="cpu")
    model.learn(COPIES * STEPS)
    began = time.monotonic()
    model.learn(30 * COPIES * STEPS)
    return model.num_timesteps / (time.monotonic() - began)


def float32_rate() -> float:
    """NumPy's operations a second on all cores at once, for a product that fits in the cache."""
    script = (
        "import numpy, timeit; a, b = numpy.ones((256, 128), 'f'), numpy.ones((128, 128), 'f');"
        "print(timeit.timeit(lambda: a @ b, number=20_000))"
    )
    options = {"env": os.environ | {"OMP_NUM_THREADS": "1"}, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", script], **options) for _ in range(CORES)]
    return sum(20_000 * 2 * 256 * 128 * 128 / float(process.communicate()[0]) for process in processes)


def ppo_rate(epochs: int) -> float:
    settings = f"collector.num_steps={STEPS} ppo.num_epochs={epochs} ppo.sub_batch_size={MINIBATCH} ppo.target_kl=null"
    words = "--algo", "ppo", "--num-envs", COPIES // CORES, f"network.hidden_sizes=[{WIDTH},{WIDTH}]", *settings.split()
    return run("many", *words, "--max-seconds", 10, "eval.interval_frames=1e9").training_rate()


def against_stable_baselines() -> None:
    rate, slower, theirs, peak = (
        ppo_rate(EPOCHS),
        ppo_rate(EPOCHS + MORE_EPOCHS),
        stable_baselines_rate(),
        float32_rate(),
    )
    print(f"PPO: {rate:,.0f} steps/s, {rate / theirs:.1f} x Stable-Baselines3's {theirs:,.0f}")
    # An epoch runs two networks forward, and backward for their weights and for all inputs but the first layer's.
    weights = 2 * (6 + WIDTH) * WIDTH + 3 * WIDTH
    epoch = 2 * (3 * weights - 2 * 6 * WIDTH)
    learning, overall = MORE_EPOCHS * epoch / (1 / slower - 1 / rate), rate * (2 * weights + EPOCHS * epoch)
    print(
        f"of {peak / 1e9:.0f} GFLOPS: {learning / peak:.0%} in the epochs, and {overall / peak:.0%} over the whole run"
    )


def scaling() -> None:
    for copies in (1024, 10_240):
        trained = run("many", "--num-envs", copies, "--num-steps", 8, "--max-seconds", 10)
        megabytes, rate = max(total for *_, total in trained.memory) / 1e6, trained.training_rate()
        print(f"{copies:,} copies a worker: {megabytes:.0f} MB (PSS), {rate:,.0f} steps/s")


PARTS = {"one": against_one_copy, "ppo": against_stable_baselines, "scaling": scaling}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
parser.add_argument("--seconds", type=float, default=36)
parser.add_argument("--seed", default="1")
parser.add_argument("--release", type=Path, help="also time the checkout of another release in this folder")
args = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    for part in args.parts:
        PARTS[part]()
