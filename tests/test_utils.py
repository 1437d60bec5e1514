import psutil
import pytest

from hogwild.machine import limit_threads, usable_cores, usable_memory
from hogwild.seeds import Stream, derive_seed


def test_neighbouring_seeds_share_no_stream():
    seeds = [derive_seed(seed, stream, rank) for seed in range(30) for stream in Stream for rank in range(30)]
    assert len(set(seeds)) == len(seeds)


def test_usable_cores_honour_the_affinity(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0}, raising=False)
    assert usable_cores() == 1


@pytest.mark.parametrize("text", ["max\n", "4096\n"])
def test_usable_memory_honours_a_containers_limit(tmp_path, monkeypatch, text):
    (tmp_path / "memory.max").write_text(text)
    monkeypatch.setattr("hogwild.machine.MEMORY_LIMITS", [tmp_path / "memory.max", tmp_path / "absent"])
    assert usable_memory() == (psutil.virtual_memory().total if "max" in text else 4096)


def test_jax_takes_only_the_gpu_memory_that_it_needs_unless_told_otherwise():
    environments = {}, {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}
    for environment in environments:
        limit_threads(environment)
    assert [environment["XLA_PYTHON_CLIENT_PREALLOCATE"] for environment in environments] == ["false", "true"]
