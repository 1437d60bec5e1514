"""Compares algorithms, ours and others', on one task with one budget."""

from hogwild.benchmark.outside import OutsideTrainer
from hogwild.benchmark.runner import Benchmark

__all__ = ["Benchmark", "OutsideTrainer"]
