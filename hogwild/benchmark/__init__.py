"""Compares algorithms, ours and others', on one task with one budget."""

from hogwild.benchmark.external import ExternalTrainer
from hogwild.benchmark.runner import Benchmark

__all__ = ["Benchmark", "ExternalTrainer"]
