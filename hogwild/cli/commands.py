"""The commands that take no model. Each loads its heavy modules only once its input looks sound."""

from hogwild.cli import arguments
from hogwild.config import loading
from hogwild.errors import require
from hogwild.machine import quick_imports
from hogwild.paths import user_path
from hogwild.reporting.console import Console


def train(words: list[str], own_process: bool) -> int:
    """One run, or a sweep."""
    parsed, flags, assignments = arguments.parse(arguments.training_parser(), words)
    if parsed.multirun:
        from hogwild.cli.sweep import sweep

        return sweep(flags, assignments, bool(parsed.resume))
    layer = arguments.with_assignments(flags, assignments)
    loading.build({key: value for key, value in layer.items() if key != "algo" or ":" not in str(value)})

    with quick_imports():
        from hogwild.runtime.planning.request import Request
        from hogwild.trainer import execute

    return execute(Request(layer), bool(parsed.resume), fork=own_process).exit_code


def benchmark(words: list[str]) -> int:
    parsed, flags, assignments = arguments.parse(arguments.benchmark_parser(), words)
    layer = arguments.with_assignments(flags, assignments)
    variants = arguments.read_variants(parsed.variant or [])

    from hogwild.benchmark.external import read_trainers
    from hogwild.benchmark.runner import Benchmark
    from hogwild.benchmark.study import MANIFEST, Study

    options = {name: getattr(parsed, name) for name in ("outdir", "algos", "seeds", "eval_episodes")}
    options |= {
        "config": layer,
        "variants": variants,
        "trainers": read_trainers(parsed.trainers) if parsed.trainers else (),
    }
    if parsed.envs or (user_path(parsed.outdir) / MANIFEST).exists():
        envs = [env for env in (layer.pop("env.id", None), *(parsed.envs or ())) if env]
        return Study(envs, **options).run(parsed.skip_train)
    comparison = Benchmark(**options)
    comparison.run(parsed.skip_train)
    return comparison.exit_code


def tune(words: list[str]) -> int:
    parsed, flags, assignments = arguments.parse(arguments.tune_parser(), words)
    layer = arguments.with_assignments(flags, assignments)
    require("optuna", "tune", "hogwild tune")

    from hogwild.tuning.study import Tuner

    return Tuner(layer, parsed.outdir, parsed.trials, parsed.space, parsed.confirm_seeds).run()


def plot(words: list[str]) -> int:
    parsed = arguments.plot_parser().parse_args(words)

    from hogwild.reporting import curves

    Console().say(f"Plot: {curves.plot(*parsed.runs, out=parsed.out, metric=parsed.metric or ())}")
    return 0
