"""Destinations at run time, sources, positions and notices."""

import select
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import LONG, Link

import fmq


def test_a_source_is_added_and_dropped_while_a_receive_waits(link: Link) -> None:
    with link.transport.channel("push", bind="inproc://late") as late, link.transport.channel("pull") as pull:
        with ThreadPoolExecutor() as pool:
            received = pool.submit(pull.receive, LONG)
            pull.attach("+inproc://late")
            late.send(b"x", LONG)
            source = received.result().source
        assert select.select([pull.notice_fileno()], [], [], LONG)[0]
        assert pull.next_notice(LONG)[:2] == (fmq.NoticeKind.JOINED, source)
        assert "push" in pull.peer_name(source)
        assert pull.detach("inproc://late") == 0
        assert pull.next_notice(LONG)[:2] == (fmq.NoticeKind.LEFT, source)
        with pytest.raises(TimeoutError):
            pull.next_notice(0)


def test_closing_ends_the_wait_for_a_notice(link: Link) -> None:
    with ThreadPoolExecutor() as pool:
        with link.transport.channel("pull") as pull:
            waiting = pool.submit(pull.next_notice)
        assert isinstance(waiting.exception(LONG), fmq.StateError)


def test_positions_are_kept_and_gaps_are_told(link: Link) -> None:
    with link.transport.channel("push") as push, link.transport.channel("pull") as pull:
        push.set("sequence", "keep")
        pull.set("sequence", "on")
        push.bind("inproc://numbered")
        pull.connect("inproc://numbered")
        for number in (3, 3, 6):
            message = link.transport.message(b"x")
            assert message.position is None
            message.position = fmq.Position(fmq.stream_id("adc"), 9, number)
            # A view makes the send copy the message.
            with memoryview(message):
                push.send(message, LONG)
        assert [pull.receive(LONG).position for _ in range(2)] == [(fmq.stream_id("adc"), 9, it) for it in (3, 6)]
        gap = [pull.next_notice(LONG) for _ in range(2)][1]
        assert (gap.kind, gap.position.number, gap.lost) == (fmq.NoticeKind.GAP, 4, 2)
        assert (pull.figure("lost"), pull.figure("repeats")) == (2, 1)
