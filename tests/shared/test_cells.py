import numpy as np
import pytest
import torch

from hogwild.shared.cells import Board, Mailbox, message_size


def test_a_board_survives_a_writer_that_dies_in_mid_post():
    board = Board(np.zeros((2, message_size(8)), np.uint8))
    board.post(b"first")
    board.copies[board.versions.argmin()].content[:4] = 9
    assert board.read() == b"first"
    board.post(b"second")
    assert board.read() == b"second"
    with pytest.raises(OverflowError):
        board.post(b"far too long")


def test_a_header_that_is_seen_before_its_message_is_not_trusted():
    (mailbox := Mailbox(np.zeros(message_size(8), np.uint8))).write(b"12")
    mailbox.content[1] = 0
    assert mailbox.take() is None
    mailbox.content[1] = ord("2")
    assert (mailbox.take(), mailbox.take()) == (b"12", None)


def test_a_process_that_flushes_denormals_can_pass_messages():
    torch.set_flush_denormal(True)
    try:
        (mailbox := Mailbox(np.zeros(message_size(8), np.uint8))).write(b"\x01")
        assert mailbox.take() == b"\x01"
    finally:
        torch.set_flush_denormal(False)
