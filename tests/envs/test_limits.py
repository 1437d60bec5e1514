"""Limits, smoothness, varied arguments, traces and the flash budget."""

import csv
import dataclasses
import re
import shutil
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import Bench, evaluate, opened, plant, saved, slow, summary

import hogwild
from hogwild.envs.varying import Variation
from hogwild.evaluation.play import Episode
from hogwild.extensions.limits.goal import KeptLimit
from hogwild.extensions.limits.limit import Limit
from hogwild.storage import reading
from hogwild.storage.score import Evaluation, displaces

THROTTLE, RUN = plant("Throttle"), ("--run-dir", "run", "--workers", 1)
LIMITS = "--limit", "heat<=0.85", "--limit", "sum(heat)>=4", "--smooth", 0.05


@pytest.mark.parametrize("text", ["amps<=12.5", " amps <= 12,5 ", "amps ≤ 1.25e1"])
def test_a_limit_reads_as_people_type_it(text):
    assert Limit.parse(text, 0.9) == Limit("amps<=12.5", "step", "amps", 1, 12.5, 0.9)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--limit", "heat=1"], "reads like"),
        (["--limit", "haet<=1"], "Did you mean heat"),
        (["--vary", "gain"], "name=low..high"),
        (["--vary", "gian=1..2"], "no argument 'gian'"),
        (["--max-bytes", "1kB"], "the header needs"),
    ],
)
def test_a_need_that_makes_no_sense_is_refused_at_the_start(refused, words, cause):
    assert cause in refused("--env", THROTTLE, *words)


def test_a_model_that_keeps_its_limits_outranks_any_that_does_not():
    limit = Limit.parse("heat<=1", 0.99)

    def measured(values):
        return [Episode(seed, measures={limit.text: value}) for seed, value in enumerate(values)]

    broken, kept, confirmed = (
        Evaluation(mean, 0, len(values), requirements={limit.text: KeptLimit(limit).report(measured(values), 0.05)})
        for mean, values in ((9, [0] * 9 + [2]), (5, [0] * 10), (1, [0] * 500))
    )
    assert (displaces(kept, broken), displaces(confirmed, kept)) == (True, True)
    assert not displaces(broken, confirmed)


@pytest.mark.parametrize("env", ["Throttle", "throttles", "throttles mode=NextStep"])
def test_eval_gives_the_worst_cases(cli, env):
    name, *arguments = env.split()
    words = "--env", plant(name), *(["--env-kwargs", *arguments] if arguments else []), "--baseline", plant("Ramp")
    report = evaluate(cli, saved(THROTTLE), *words, *LIMITS, "--num-episodes", 12)["baseline"]
    assert report["info_range"] == {"heat": [0, pytest.approx(0.9)], "step": [1, 10]}
    found = {text: (item["share"], round(item["worst"], 5), item["kept"]) for text, item in report["limits"].items()}
    assert found == {"heat<=0.85": (0, 0.9, False), "sum(heat)>=4": (1, 4.5, True), "smooth<=0.05": (0, 0.1, False)}


def test_a_nan_is_a_breach():
    report = hogwild.evaluate(saved(THROTTLE), THROTTLE, env_kwargs={"spoilt": True}, limit="heat<=9", num_episodes=2)
    assert report["limits"]["heat<=9"]["share"] == 0


@pytest.mark.parametrize("env", ["Throttle", "throttles"])
def test_a_breach_in_a_held_frame_costs_too(env):
    bench = Bench(plant(env), {"limits.rules": ["step>=2"], "env.frame_skip": 5, "collector.num_envs": 2})
    bench.collect()
    costs = bench.experience.steps["default"].extras["costs"][:4, 0, 0]
    assert (min(costs[::2]) > 0.2, costs[0] > costs[1], costs[2] > costs[3]) == (True, True, True)


@pytest.mark.parametrize("env", ["Throttle", "throttles"])
def test_smoothness_charges_nothing_for_exploration_noise(env):
    bench = Bench(plant(env), {"limits.smooth": 0.05, "network.head_scale": 1e-6, "collector.stagger": False})
    bench.collect(), bench.collect()
    steps = bench.experience.steps["default"]
    assert np.abs(np.diff(steps.actions, axis=0)).max() > 0.5
    assert np.abs(steps.extras["costs"][1:]).max() < 1e-5


@pytest.mark.parametrize(
    ("env", "algo", "limit", "steps"),
    [
        ("Throttle", "a3c", "heat<=0.75", 40_000),
        slow("throttles", "a3c", "sum(heat)<=7.5", 600_000),
        slow("Throttle", "ppo", "heat<=0.75", 100_000),
        slow("Throttle", "sac", "heat<=0.75", 8000),
    ],
)
def test_training_keeps_a_limit_and_resumes_with_its_weight(cli, env, algo, limit, steps):
    _, output, _ = cli("--env", plant(env), "--algo", algo, "--limit", limit, "--timesteps", steps, *RUN)
    assert (summary()["limits"][limit]["kept"], "no guarantee" in output) == (True, True)
    assert (6 if steps == 40_000 else 5.3) < summary()["final"]["mean_reward"] <= 7.6  # an untrained policy earns 5
    state = reading.load(Path("run/latest.dat"))
    plan = Bench(THROTTLE, {"limits.rules": [limit]}).plan
    bench = Bench(plan=plan, start=dataclasses.replace(plan.start, extensions=state.extensions))
    assert bench.extension("limits").weights[limit] == state.extensions["limits"]["weights"][limit] not in (1, 2)


def test_a_limit_that_cannot_be_kept_is_said_first_and_solves_nothing(cli):
    words = "--limit", "step<=5", "--stop-when-solved", "--solved-reward", 0, "--timesteps", 4000
    _, _, error = cli("--env", THROTTLE, *words, *RUN)
    assert (summary()["status"], summary()["findings"][0]["name"]) == ("finished", "limit_broken")
    assert (summary()["limits"]["step<=5"]["worst"], "is BROKEN" in error) == (10, True)


def test_solved_needs_enough_episodes_for_the_share():
    options = {"limit": "heat<=2", "stop_when_solved": True, "solved_reward": 0, "max_seconds": 60, "workers": 1}
    result = hogwild.Trainer(THROTTLE, **options).run()
    assert (result.status, result.best_episodes >= 300) == ("solved", True)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("m=0.7..1.3", (0.7, 1.3)),
        (" m = 1,3 .. -2", (-2, 1.3)),
        ("m=0, 1,2", (0, 1, 2)),
        ("m=[dry,wet]", ("dry", "wet")),
    ],
)
def test_a_variation_reads_as_people_type_it(text, values):
    assert Variation.parse(text).values == values


def test_each_episode_draws_its_arguments_from_its_seed():
    options = {"vary": {"pay": [1, 2]}, "num_episodes": 20, "baseline": plant("Ramp")}
    report = hogwild.evaluate(saved(THROTTLE), THROTTLE, **options)
    theirs = np.round(report["baseline"]["episode_rewards"], 3)
    assert set(theirs) == {4.5, 9}
    assert np.corrcoef(theirs, report["episode_rewards"])[0, 1] > 0.9


def test_training_meets_the_whole_range():
    bench = Bench(THROTTLE, {"env.vary": ["gain=2..3"], "collector.num_envs": 4})
    gains = [bench.collect() and env.gain for env in bench.envs.opened * 3]
    assert (len(set(gains)), min(gains) >= 2, max(gains) <= 3) == (12, True, True)


def test_eval_tabulates_each_argument_and_the_corners(cli):
    words = "--vary", "gain=1..2", "--vary", "pay=1,3", "--limit", "heat<=1", "--baseline", plant("Ramp")
    rows = evaluate(cli, saved(THROTTLE), "--env", THROTTLE, *words, "--num-episodes", 2)["vary"]
    corners = [
        (
            *row["arguments"].values(),
            round(row["baseline"]["mean_reward"], 3),
            row["baseline"]["limits"]["heat<=1"]["kept"],
        )
        for row in rows[7:]
    ]
    assert corners == [(1, 1, 4.5, True), (1, 3, 13.5, True), (2, 1, 4.5, False), (2, 3, 13.5, False)]
    assert Path("results/plants-Throttle_vary.png").stat().st_size


def test_a_trace_needs_no_render_and_holds_both_players(cli):
    words = "play", saved(THROTTLE), "--env", THROTTLE, "--baseline", plant("Ramp"), *LIMITS, "--trace"
    assert cli(*words, "trace.csv")[0] == cli(*words, "trace.png")[0] == 0
    rows = list(csv.DictReader(Path("trace.csv").read_text().splitlines()))
    assert [row["observation"] for row in rows[:10]] == [row["observation"] for row in rows[10:]]
    assert [round(float(row["action"]), 3) for row in rows[10:]] == [step / 10 for step in range(10)]


@pytest.mark.slow
def test_the_header_fits_its_budget_and_bytes_shrink_it(cli):
    words, sizes = ("export", saved("Pendulum-v1", {"network.max_bytes": "16k"}), "--c", "policy.h"), []
    for flags in ([], ["--int8"]):
        _, output, _ = cli(*words, *flags)
        sizes.append(int(re.search(r"([\d,]+) bytes of flash", output)[1].replace(",", "")))
        if shutil.which("arm-none-eabi-gcc"):
            Path("main.c").write_text(
                '#include "policy.h"\nvoid act(policy_state *s, float *x) { policy_act(s, x, x + 3); }'
            )
            build = (
                "arm-none-eabi-gcc -O2 -mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=hard -nostartfiles -e act"
            )
            subprocess.run([*build.split(), "main.c", "-lm", "-Wl,--gc-sections"], check=True)
            assert int(subprocess.check_output(["arm-none-eabi-size", "a.out"]).split()[6]) <= sizes[-1]
    assert 14_000 < sizes[0] <= 16_000
    assert (sizes[1] < 0.6 * sizes[0], "With bytes it scores" in output) == (True, True)


@pytest.mark.parametrize(
    ("text", "kind"), [("delay=0..3", int), ("delay=0.0..3", float), ("gain=0..3", float), ("mass=0..3", float)]
)
def test_a_range_is_whole_where_the_argument_and_both_ends_are(text, kind):
    drawn = []

    def make(delay=1, gain=1.0, mass: float = 1):
        drawn.append({"delay": delay, "gain": gain, "mass": mass}[text.partition("=")[0]])
        return gym.make("CartPole-v1")

    env = opened(make, {"env.vary": [text]})
    for seed in range(40):
        env.reset([0], [seed])
    assert {type(value) for value in drawn} == {kind}
    assert set(drawn) == {0, 1, 2, 3} if kind is int else len(set(drawn)) == 41
