"""hogwild benchmark: compares algorithms."""

from hogwild.cli import arguments
from hogwild.config import loading


def run(words: list[str]) -> int:
    parsed, flags, assignments = arguments.parse(arguments.benchmark_parser(), words)
    layer = loading.combine(flags, arguments.assignment_layer(assignments))

    from hogwild.benchmark import Benchmark
    from hogwild.benchmark.external import read_trainers

    options = {name: getattr(parsed, name) for name in ("outdir", "algos", "seeds", "eval_episodes")}
    benchmark = Benchmark(config=layer, trainers=read_trainers(parsed.trainers) if parsed.trainers else (), **options)
    benchmark.run(parsed.skip_train)
    return benchmark.exit_code
