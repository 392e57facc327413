"""A relay's history, and the end of a stream for subscribers that lag."""

import contextlib
import signal
import time
from pathlib import Path

import pytest
import zmq
from greeting import POSITION, caller_of

import fmq
from fmq_testing import LONG, Process, Programs, eventually
from trees import PATIENT, Tree, channel_of, numbers, wait_for_level


@pytest.mark.parametrize("got", [0, 9])
def test_a_gap_at_the_end_of_a_stream_reaches_the_subscribers(programs: Programs, got: int) -> None:
    tree = Tree(programs, "zeromq")
    inlet = "name=data-in,type=sub,method=connect,address=ipc://in,sequence=on,trustPeers=true"
    tree.start("root", ["fmq", "relay"], inlet, "name=data-out,type=pub,method=bind,address=ipc://root")
    tree.relay("a", "root")
    sink = tree.sink("sink", "a", PATIENT)
    wait_for_level(programs, "sink", 3)
    with zmq.Context() as context, context.socket(zmq.XPUB) as publisher:
        publisher.linger, publisher.rcvtimeo = 0, int(LONG * 1000)
        publisher.bind("ipc://in")
        publisher.recv()
        publisher.send(b"FMQS\x01\x01\0\0" + POSITION.pack(1, 1, 0))
        for number in range(got):
            publisher.send_multipart([b"FMQS\x01\0\0\0" + POSITION.pack(1, 1, number), b"Hello %d" % number])
        publisher.send(b"FMQS\x01\x01\0\0" + POSITION.pack(1, 1, 12))
        sink.expect(f"a gap: {12 - got} messages")
    assert numbers(sink.stdout) == list(range(got))


def test_a_relay_without_a_history_keeps_nobody_waiting(tree: Tree) -> None:
    tree.relay("root", flags="--history-size 0")
    witness = tree.sink("witness", "root", "replayFrom=live")
    tree.sampler()
    witness.expect("Hello")
    sink = tree.sink("sink", "root", PATIENT)
    sink.expect("Hello")
    assert "ERROR" not in sink.output


def stall(programs: Programs, count: int, flags: str) -> tuple[Process, Process]:
    """A root, and a stopped sink whose queue has missed the end of so many messages."""
    tree = Tree(programs, "shmem")
    root, sink = tree.relay("root", flags=flags), tree.sink("sink", "root", "rcvBufSize=1,gapTimeoutMs=1000000")
    wait_for_level(programs, "sink", 2)
    sink.signal(signal.SIGSTOP)
    tree.sampler(count=count, rate=0).wait()
    eventually(lambda: channel_of(programs, "root", "data-in[0]")["received"]["messages"] == count)
    return root, sink


@pytest.mark.parametrize("is_ending", [False, True])
def test_a_stalled_subscriber_gets_the_end_of_a_stream_from_the_history(programs: Programs, is_ending: bool) -> None:
    count = 3000
    root, sink = stall(programs, count, "--leave-timeout 30")
    if is_ending:
        root.signal(signal.SIGTERM)
        # Longer than an ending relay waits for a request.
        time.sleep(1)
    sink.signal(signal.SIGCONT)
    sink.expect(f"Hello {count}")
    assert numbers(sink.stdout) == list(range(1, count + 1))
    assert "reads the recording" in sink.output


def test_an_ending_relay_stays_while_a_slow_subscriber_works(programs: Programs, tree: Tree) -> None:
    count, root = 3000, tree.relay("root", flags="--leave-timeout 2")
    tree.sampler("root", count, rate=0).wait()
    with fmq.Transport(tree.transport) as transport:
        # One reply of the history has them all, so it has nothing to ask for meanwhile.
        subscriber = transport.channel("sub", connect="ipc://root", parent="first", replayFrom="start")
        got = [bytes(subscriber.receive(timeout=LONG))]
        eventually(lambda: channel_of(programs, "root", "data-out[0]")["peers"])
        root.signal(signal.SIGTERM)
        end = time.monotonic() + 2.3
        while time.monotonic() < end:
            got.append(bytes(subscriber.receive(timeout=LONG)))
            time.sleep(0.02)
        assert root.is_running
        got += [bytes(subscriber.receive(timeout=LONG)) for _ in range(count - len(got))]
    assert got == [b"Hello %d" % (it + 1) for it in range(count)]
    assert "ERROR" not in root.wait(None).output


def test_a_relay_that_leaves_a_stalled_subscriber_says_so_whoever_else_greets_it(programs: Programs) -> None:
    root, _ = stall(programs, 10, "--leave-timeout 1")
    root.signal(signal.SIGTERM)
    with caller_of("root") as stranger:
        while root.is_running:
            with contextlib.suppress(zmq.Again):
                stranger.send(b"FMQT\x04" + bytes(11), zmq.DONTWAIT)
            time.sleep(0.05)
    root.expect("WARN.*1 of its 1 children may lack the end")


def test_subscribers_that_come_and_go_do_not_keep_an_ending_relay(programs: Programs) -> None:
    root, _ = stall(programs, 10, "--leave-timeout 1")
    root.signal(signal.SIGTERM)
    with fmq.Transport("shmem") as own:

        def visit() -> bool:
            with own.channel("sub", connect="ipc://root", sequence="on"):
                time.sleep(0.05)
            time.sleep(0.05)
            return not root.is_running

        eventually(visit)


def test_a_stalled_subscriber_soon_learns_of_an_end_that_no_history_has(programs: Programs) -> None:
    count = 3000
    _, sink = stall(programs, count, "--history-size 0")
    sink.signal(signal.SIGCONT)
    lost = int(sink.expect(r"a gap: (\d+) messages")[1])
    eventually(lambda: numbers(sink.stdout) == list(range(1, count - lost + 1)))


def test_what_the_history_has_forgotten_is_a_gap(tree: Tree) -> None:
    tree.relay("root", flags="--history-size 2000")
    tree.relay("witness", "root")
    relay, witness = tree.relay("a", "root"), tree.sink("witness-sink", "witness")
    sink = tree.sink("sink", "a b")
    tree.sampler()
    sink.expect("Hello")
    relay.signal(signal.SIGKILL)
    goal = len(numbers(witness.stdout)) + 100
    eventually(lambda: len(numbers(witness.stdout)) > goal)
    tree.relay("b", "root")
    lost = int(sink.expect(r"a gap: (\d+) messages")[1])
    eventually(lambda: numbers(sink.stdout)[-1] > goal)
    got = numbers(sink.stdout)
    assert got == sorted(set(got))
    assert got[-1] - len(got) >= lost > 0


def test_the_history_takes_no_shared_memory(programs: Programs) -> None:
    tree = Tree(programs, "shmem")
    tree.relay("root")
    # Together they are twice the segment, and the sink comes when they are only in the history.
    sampler = ["fairmq-bsampler", "--msg-size", "1000000", "--max-iterations", "39"]
    tree.start("sampler", sampler, "name=data,type=push,method=connect,address=ipc://in").wait()
    sink = ["fairmq-sink", "--max-iterations", "39", "--out-filename", "out"]
    tree.start("sink", sink, f"name=data,type=sub,replayFrom=start,{tree.under('root')}").wait()
    assert Path("out").stat().st_size == 40_000_000
