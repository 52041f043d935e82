"""The awkward streams row by row, which only the CPU is quick enough for."""

import pytest
from support import awkward

BATCHES = pytest.mark.parametrize("batch", [(), (9,)], ids=["alone", "in-a-batch"])


@BATCHES
@pytest.mark.parametrize("name", awkward.CASES)
def test_every_step_of_a_scan(cpu_backend, name, batch):
    awkward.learn(cpu_backend, awkward.build(name), "scan", batch)


@BATCHES
@pytest.mark.parametrize("name", [name for name in awkward.CASES if name != "many-years"])
def test_one_update_at_a_time(cpu_backend, name, batch):
    awkward.learn(cpu_backend, awkward.build(name), "update", batch)


@BATCHES
@pytest.mark.parametrize("name", ["dummies-float32", "many-years"])
def test_very_long_blocks(cpu_backend, name, batch):
    awkward.learn(cpu_backend, awkward.build(name), "update_many", batch)
