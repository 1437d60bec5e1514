"""Compares algorithms and variants, ours and others', with one budget."""

from hogwild.benchmark.external import ExternalTrainer
from hogwild.benchmark.runner import Benchmark
from hogwild.benchmark.study import Study

__all__ = ["Benchmark", "ExternalTrainer", "Study"]
