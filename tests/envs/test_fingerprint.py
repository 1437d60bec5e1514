"""An edit to anything that a score rests on is noticed."""

from pathlib import Path

import pytest

from hogwild.config import loading
from hogwild.envs.checks.fingerprint import run_fingerprint, same_code
from hogwild.runtime.planning.request import Request
from hogwild.runtime.resume import task_change
from hogwild.storage.checkpoint import Checkpoint

NOTEBOOK = """
import numpy as np
PRICE, COSTS, CREATED = 5, np.array([1, 2]), 0
def demand(): return 7
class Base:
    rent = 11
class Shop(Base):
    def __init__(self):
        global CREATED
        CREATED += 1
    def step(self): return sum(PRICE * cost for cost in COSTS) + demand() - self.rent
class Network:
    def forward(self, x): return 13 * x
"""


def config_of(text, run=False):
    names = {"__name__": "notebook"}
    exec(text, names)
    if run:
        names["Shop"]()
    config = loading.build({"env.id": "<factory>:Shop", "agent.encoder": "<factory>:Network"})
    request = Request({}, objects={"env.id": [names["Shop"]], "network.encoder": [names["Network"]]})
    config.facts.fingerprint = run_fingerprint(request.bind(config), config)
    return config


@pytest.mark.parametrize(("old", "new"), [("5", "6"), ("[1, 2]", "[1, 3]"), ("7", "8"), ("11", "12"), ("13", "14")])
def test_an_edit_to_a_constant_a_helper_a_base_or_an_encoder_is_a_change(old, new):
    assert task_change(Checkpoint(config_of(NOTEBOOK), {}), config_of(NOTEBOOK.replace(old, new)))


def test_comments_and_the_codes_own_counters_are_no_change():
    assert not task_change(Checkpoint(config_of(NOTEBOOK), {}), config_of(f"# a shop\n{NOTEBOOK}", run=True))


def test_a_file_covers_those_that_it_imports_and_an_earlier_releases_digest_still_matches():
    def current():
        config = loading.build({"env.id": "shop.py:Shop"})
        return run_fingerprint(Request({}).bind(config), config)

    Path("shop.py").write_text("import numpy\nfrom prices import PRICE")
    Path("prices.py").write_text("PRICE = 1")
    before = current()
    Path("prices.py").write_text("PRICE = 2")
    assert not same_code(before, current())
    assert same_code(before.partition("+")[0], current())
