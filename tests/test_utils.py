import pytest

from hogwild.machine import limit_threads, usable_cores
from hogwild.seeds import Stream, derive_seed


def test_neighbouring_seeds_share_no_stream():
    seeds = [derive_seed(seed, stream, rank) for seed in range(30) for stream in Stream for rank in range(30)]
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "100000 100000"},
        {"cpu.max": "max 100000", "jobs/cpu.max": "50000 100000", "jobs/mine/cpu.max": "max 100000"},
        {"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"},
    ],
)
def test_usable_cores_honour_the_quota_and_the_affinity(tmp_path, monkeypatch, files):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 2, 4}, raising=False)
    membership = tmp_path / "cgroup"
    membership.write_text("0::/jobs/mine\n")
    assert usable_cores(tmp_path, membership) == 3
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path, membership) == 1


def test_jax_takes_only_the_gpu_memory_that_it_needs_unless_told_otherwise():
    environments = {}, {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}
    for environment in environments:
        limit_threads(environment)
    assert [environment["XLA_PYTHON_CLIENT_PREALLOCATE"] for environment in environments] == ["false", "true"]
