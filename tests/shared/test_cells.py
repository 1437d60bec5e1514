import numpy as np
import pytest

from hogwild.shared.cells import Mailbox, Seqlock


def test_a_seqlock_survives_a_writer_that_dies_in_mid_post():
    seqlock = Seqlock(np.zeros((2, 3)))
    seqlock.post(np.array([1, 2]))
    with pytest.raises(ValueError, match="convert"):
        seqlock.post(np.array([9, "dies here"], object))
    assert seqlock.read().tolist() == [1, 2]
    seqlock.post(np.array([3, 4]))
    assert seqlock.read().tolist() == [3, 4]


def test_a_flag_that_is_seen_before_its_values_is_not_trusted():
    mailbox = Mailbox(cells := np.zeros(3))
    mailbox.offer(np.array([1.0, 2.0]))
    cells[2] = 0
    assert mailbox.take() is None
    cells[2] = 2
    assert mailbox.take().tolist() == [1, 2]
