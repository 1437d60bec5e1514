"""Do policies that were trained with --teacher --robust hold up to their rule under faults?

    python benchmarks/robust.py --seeds 1 2      # what follows -- goes to hogwild

Scores are the contest's, with each fault on both sides. The faults are written here, apart from those of training:
the delay is the actuator's, and the noise is a share of each signal's deviation under the rule.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import contest
import field
import numpy as np
from measure import train
from suite import time_budget

from hogwild import Agent, evaluate

FAULTS: dict[str, dict[str, Any]] = {
    "none": {},
    "gain -10%": {"gain": 0.9},
    "gain +10%": {"gain": 1.1},
    "delay": {"late": True},
    "noise": {"noise": 0.05},
}
SEED = 10**6


def deviations(problem: field.Problem) -> np.ndarray:
    rule, seen = contest.by_rule(problem), []
    contest.mean_return(problem, lambda values, mask: seen.append(values) or rule(values, mask), SEED)
    return np.std(seen, (0, 1), dtype=float)


def faulty(
    problem: field.Problem, act: contest.Controller, gain: float = 1, late: bool = False, noise: float = 0
) -> float:
    random, spread, chosen = np.random.default_rng(0), noise and noise * deviations(problem), []

    def through_faults(seen: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        chosen.append(field.within(problem.action_space, act(seen + spread * random.normal(size=seen.shape), mask)))
        return gain * chosen[max(len(chosen) - 1 - late, 0)]

    return contest.mean_return(problem, through_faults, SEED)


class FarOven(field.Oven):
    """Its targets are 230 to 260, where training's are 100 to 200."""

    def advance(self, state: Any, action: Any, random: np.random.Generator) -> Any:
        reward = super().advance(state, action, random)
        state[:, 1] = np.where(state[:, 1] < 230, 200 + 0.3 * state[:, 1], state[:, 1])
        return reward

    def start(self, random: np.random.Generator, n: int) -> Any:
        state = super().start(random, n)
        state[:, 1] = 200 + 0.3 * state[:, 1]
        return state


def measured(task: str, model: Path) -> dict[str, float]:
    problem, row = field.PROBLEMS[task](), {}
    for name, fault in FAULTS.items():
        ours, rule = (faulty(problem, act, **fault) for act in (contest.by_model(model), contest.by_rule(problem)))
        row[name] = round(rule / ours, 3)
    scores = evaluate(Agent.load(model), f"{field.__file__}:many", env_kwargs={"task": task}, num_episodes=2000)
    row["out of range"] = scores["status"]["out_of_range"]
    for name, fallback in {"far": None, "far, with fallback": field.Rule(task)}.items() if task == "oven" else ():
        far = evaluate(Agent.load(model), lambda: field.One(FarOven()), field.Rule(task), fallback=fallback)
        row[name] = round(far["baseline"]["mean_reward"] / far["mean_reward"], 3)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", nargs="+", default=["springs", "drone", "oven"])
    parser.add_argument("--seeds", nargs="+", default=["1"])
    parser.add_argument("flags", nargs="*", help="passed to hogwild")
    args, budget = parser.parse_args(), time_budget()
    for seed in args.seeds:
        for task in args.tasks:
            with tempfile.TemporaryDirectory() as scratch:
                words = "--env", f"{field.__file__}:one", "--env-kwargs", f"task={task}", "--seed", seed, "--robust"
                teacher = "--teacher", f"{field.__file__}:Rule task={task}"
                run = train(Path(scratch, task), *words, *teacher, *budget, *args.flags)
                print(
                    json.dumps({"task": task, "seed": seed} | measured(task, run.folder / "run/best.dat")), flush=True
                )


if __name__ == "__main__":
    main()
