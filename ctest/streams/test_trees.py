"""Distribution trees of relays, between the unchanged sampler and sink of the first example."""

import contextlib
import re
import select
import signal
import socket
import struct
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import zmq

import fmq
from fmq_testing import BUILD, LONG, PROJECT, Process, Programs, check_example, eventually, kill, pids_of, write

EXAMPLE = BUILD / "examples-c/1-1"
ENDLESS = 10**9
POSITION = struct.Struct("<QQQ")
# A subscriber that waits for what will never come then fails its test.
PATIENT = "replayFrom=start,gapTimeoutMs=1000000"


class Tree:
    """Its nodes go by name, and a relay publishes at ipc://NAME unless `scheme` says otherwise."""

    def __init__(self, programs: Programs, transport: str, scheme: str = "ipc://") -> None:
        self.programs, self.transport, self.scheme = programs, transport, scheme

    def start(self, name: str, command: list[str], *channels: str) -> Process:
        flags = f"--id {name.replace('/', '-')} --transport {self.transport} --shm-segment-size 20000000"
        device = self.programs.start(*command, *flags.split(), "--control", "static", "--channel-config", *channels)
        device.expect("RUNNING")
        return device

    def under(self, parents: str) -> str:
        return "method=connect,parent=first,address=" + ",".join(self.scheme + it for it in parents.split())

    def relay(self, name: str, parents: str = "", flags: str = "", inlet: str = "in", properties: str = "") -> Process:
        above = (
            f"type=sub,{properties}{self.under(parents)}" if parents else f"type=pull,method=bind,address=ipc://{inlet}"
        )
        # No test may depend on marks, which are rare.
        below = f"name=data-out,type=pub,method=bind,address={self.scheme}{name},heartbeatMs=0"
        flags += "" if "--leave-timeout" in flags else " --leave-timeout 1"
        return self.start(name, ["fmq", "relay", *flags.split()], f"name=data-in,{above}", below)

    def sink(self, name: str, parents: str, properties: str = "replayFrom=start") -> Process:
        channel = f"name=data,type=sub,{properties},{self.under(parents)}"
        return self.start(name, [f"{EXAMPLE}/sink", "--count", "0"], channel)

    def sampler(self, parents: str = "", count: int = ENDLESS, name: str = "sampler", rate: int = 200) -> Process:
        way = self.under(parents) if parents else "method=connect,address=ipc://in"
        command = [f"{EXAMPLE}/sampler", "--rate", str(rate), "--count", str(count)]
        return self.start(name, command, f"name=data,type=push,{way}")


@pytest.fixture
def tree(programs: Programs, transport: str) -> Tree:
    return Tree(programs, transport)


def numbers(output: str) -> list[int]:
    return [int(it) for it in re.findall(r"Hello (\d+)\n", output)]


def flows(*sinks: Process) -> None:
    """Each sink gets more than could have been on its way, and has had each message once."""
    for sink in sinks:
        goal = max(len(numbers(it.stdout)) for it in sinks) + 100
        eventually(lambda: len(numbers(sink.stdout)) > goal)  # noqa: B023
        got = numbers(sink.stdout)
        assert got == list(range(1, len(got) + 1))
        assert "ERROR" not in sink.output


def parent_of(device: Process, first: str) -> str:
    return [first, *re.findall(r"its parent is now \w+://(\S+),", device.output)][-1]


def channel_of(programs: Programs, device: str, name: str) -> dict[str, Any]:
    (found,) = (it for it in programs.run("fmq", "status", "--json").json()["devices"] if it["id"] == device)
    return next(dict(it) for it in found["channels"] if it["name"] == name)


def wait_for_level(programs: Programs, device: str, level: int) -> None:
    eventually(lambda: channel_of(programs, device, "data[0]")["figures"]["level"] == level)


@contextlib.contextmanager
def caller_of(relay: str) -> Iterator[zmq.Socket[bytes]]:
    with zmq.Context() as context, context.socket(zmq.DEALER) as caller:
        caller.linger, caller.rcvtimeo = 0, int(LONG * 1000)
        caller.connect(f"ipc://{relay}.service")
        yield caller


def greet(caller: zmq.Socket[bytes], positions: bytes = b"") -> bytes:
    """Returns the ends that the relay tells."""
    caller.send(b"FMQT\x04" + bytes(11) + positions)
    return caller.recv()[24:]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_a_subtree_leaves_a_relay_that_dies_or_hangs(tree: Tree, number: int) -> None:
    tree.relay("root")
    middles = {name: tree.relay(name, "root") for name in "ab"}
    edge = tree.relay("edge", "a b")
    sinks = [tree.sink("deep", "edge"), tree.sink("near", "a b")]
    tree.sampler()
    flows(*sinks)
    victim = parent_of(edge, "a")
    middles[victim].signal(number)
    eventually(lambda: parent_of(edge, "a") != victim)
    flows(*sinks)
    assert "its parent is now" not in sinks[0].output


def test_a_parent_that_has_come_back_is_watched_again(programs: Programs, tree: Tree) -> None:
    tree.relay("root")
    relay, sink = tree.relay("a", "root"), tree.sink("sink", "a b")
    tree.sampler()
    flows(sink)
    relay.signal(signal.SIGSTOP)
    wait_for_level(programs, "sink", 0)
    relay.signal(signal.SIGCONT)
    wait_for_level(programs, "sink", 3)
    flows(sink)
    relay.signal(signal.SIGSTOP)
    tree.relay("b", "root")
    sink.expect("its parent is now ipc://b")
    flows(sink)


@pytest.mark.parametrize("earlier", [0, 10])
def test_a_live_subscriber_that_moves_before_its_first_message_misses_none(
    programs: Programs, tree: Tree, earlier: int
) -> None:
    tree.relay("root")
    hung, _ = tree.relay("a", "root"), tree.relay("b", "root")
    witness = tree.sink("witness", "a")
    tree.sampler(count=earlier).wait()
    eventually(lambda: len(numbers(witness.stdout)) == earlier)
    sink = tree.sink("sink", "a b", "replayFrom=live")
    wait_for_level(programs, "sink", 3)
    hung.signal(signal.SIGSTOP)
    tree.sampler(count=20).wait()
    sink.expect("Hello 20")
    assert numbers(sink.stdout) == list(range(1, 21))


def test_a_parent_that_has_lost_its_way_up_is_left(tree: Tree) -> None:
    tree.relay("root")
    doomed = tree.relay("doomed", "root")
    tree.relay("orphan", "doomed")
    sink = tree.sink("sink", "orphan spare")
    tree.sampler()
    flows(sink)
    doomed.signal(signal.SIGKILL)
    sink.expect("has a parent that has no way up|gets no answer")
    # It comes late, and has all that the sink lacks only from the root's history.
    tree.relay("spare", "root")
    eventually(lambda: parent_of(sink, "orphan") == "spare")
    flows(sink)


def test_parents_are_found_in_the_directory(programs: Programs, transport: str) -> None:
    tree = Tree(programs, transport, "name://")
    tree.relay("root")
    relays = {name: tree.relay(name, "root") for name in ("relays/a", "relays/b")}
    sink = tree.sink("sink", "relays/")
    tree.sampler()
    flows(sink)
    for relay in relays.values():
        relay.signal(signal.SIGKILL)
    tree.relay("relays/c", "root")
    eventually(lambda: parent_of(sink, "") == "relays/c")
    flows(sink)


def test_a_level_is_added_under_a_prefix(programs: Programs) -> None:
    tree = Tree(programs, "zeromq", "name://")
    tree.relay("root")
    tree.relay("relays/a", "root")
    sink = tree.sink("sink", "relays/")
    tree.sampler()
    flows(sink)
    tree.relay("lower/a", "relays/")
    programs.run("fmq", "ctl", "--device", "sink", "attach", "data[0]", "name://lower/")
    programs.run("fmq", "ctl", "--device", "sink", "detach", "data[0]", "name://relays/")
    sink.expect("its parent is now name://lower/a, at level 3")
    flows(sink)


def test_a_level_is_added_to_a_running_tree(programs: Programs, tree: Tree) -> None:
    tree.relay("root")
    sink = tree.sink("sink", "root")
    tree.sampler()
    flows(sink)
    tree.relay("new", "root")
    programs.run("fmq", "ctl", "--device", "sink", "attach", "data[0]", "ipc://new")
    programs.run("fmq", "ctl", "--device", "sink", "detach", "data[0]", "ipc://root")
    sink.expect("its parent is now ipc://new, at level 2")
    flows(sink)
    status = programs.run("fmq", "status").stdout
    assert re.search(r"level.3", status)
    assert "history" in status


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_relay_on_the_way_up_loses_and_repeats_nothing(tree: Tree, number: int) -> None:
    tree.relay("root")
    middles = {name: tree.relay(name, "root") for name in "ab"}
    edges = {name: tree.relay(name, "a b") for name in "cd"}
    sink = tree.sink("sink", "root")
    sampler = tree.sampler("c d")
    flows(sink)
    middles[parent_of(edges[parent_of(sampler, "c")], "a")].signal(number)
    flows(sink)
    edges[parent_of(sampler, "c")].signal(number)
    flows(sink)


def test_a_closing_producer_waits_for_a_root_that_hangs(tree: Tree) -> None:
    count = 300
    root = tree.relay("root")
    for name in "ab":
        tree.relay(name, "root")
    sink, sampler = tree.sink("sink", "a b"), tree.sampler("a b", count)
    sink.expect("Hello")
    root.signal(signal.SIGSTOP)
    eventually(lambda: "closing waits" in sampler.output or not sampler.is_running)
    root.signal(signal.SIGCONT)
    assert "ERROR" not in sampler.wait().output
    sink.expect(f"Hello {count}")
    assert numbers(sink.stdout) == list(range(1, count + 1))


def test_the_root_gives_all_producers_one_order(tree: Tree) -> None:
    count = 200
    tree.relay("root")
    for name in "ab":
        tree.relay(name, "root")
    sinks = [tree.sink(f"sink-{name}", name) for name in "ab"]
    for sampler in [tree.sampler(name, count, f"sampler-{name}") for name in ("root", "a", "b")]:
        assert "ERROR" not in sampler.wait().output
    eventually(lambda: all(len(numbers(sink.stdout)) >= 3 * count for sink in sinks))
    assert numbers(sinks[0].stdout) == numbers(sinks[1].stdout)
    assert Counter(numbers(sinks[0].stdout)) == dict.fromkeys(range(1, count + 1), 3)


def test_a_new_root_hears_only_from_the_level_below(programs: Programs, tree: Tree) -> None:
    old = tree.relay("old")
    tree.relay("middle", "old new")
    sink = tree.sink("sink", "middle")
    tree.sampler("middle", 50).wait()
    sink.expect("Hello 50")
    old.signal(signal.SIGKILL)
    old.wait(None)
    tree.relay("new")
    tree.sampler("middle", 60).wait()
    sink.expect("Hello 60")
    assert numbers(sink.stdout) == [*range(1, 51), *range(1, 61)]
    assert "its parent is now" not in sink.output
    # The history may have brought all that before the link was there.
    assert eventually(lambda: channel_of(programs, "new", "data-out[0]")["peers"]) == 1


def test_roots_take_over_from_each_other_in_any_order(tree: Tree) -> None:
    roots = {name: tree.relay(name, inlet=f"{name}-in") for name in ("spare", "main")}
    roots["spare"].signal(signal.SIGSTOP)
    middle = tree.relay("middle", "main spare")
    for turn, name in enumerate(["main", "spare", "main"], 1):
        roots[name].signal(signal.SIGCONT)
        tree.sampler("middle", 20).wait()
        # It has only the history to go by.
        sink = tree.sink(f"sink{turn}", "middle", PATIENT)
        eventually(lambda: numbers(sink.stdout) == turn * list(range(1, 21)))  # noqa: B023
        assert parent_of(middle, "main") == name
        roots[name].signal(signal.SIGSTOP)


def test_the_stream_goes_on_under_a_restarted_root(tree: Tree) -> None:
    root = tree.relay("root")
    for name in "ab":
        tree.relay(name, "root")
    sinks = [tree.sink(f"sink{at}", "a b") for at in range(2)]
    tree.sampler(count=20).wait()
    eventually(lambda: all("Hello 20" in sink.stdout for sink in sinks))
    root.signal(signal.SIGKILL)
    root.wait(None)
    for sink in sinks:
        sink.expect("looks for another")
    sampler = tree.sampler("a b", 30)
    tree.relay("root")
    assert "ERROR" not in sampler.wait().output
    for sink in sinks:
        sink.expect("Hello 30")
        assert numbers(sink.stdout) == [*range(1, 21), *range(1, 31)]


@pytest.mark.parametrize("news", ["before the new epoch", "after it", "before the relay comes"])
def test_a_subtree_that_lagged_behind_a_dead_root_counts_a_gap(programs: Programs, news: str) -> None:
    tree = Tree(programs, "shmem")
    old, _ = tree.relay("old"), tree.relay("new", inlet="new-in")
    # It must not leave the old root for a stall. A silent new one cannot tell it that its history has nothing.
    lagging = tree.relay("lagging", "old new", properties="parentTimeoutMs=3000,gapTimeoutMs=1000,")
    sink = tree.sink("sink", "lagging", PATIENT)
    tree.sampler("old", 20, rate=0).wait()
    sink.expect("Hello 20")
    with caller_of("old") as caller:
        stream, epoch, _ = POSITION.unpack(greet(caller))
    if news == "before the relay comes":
        lagging.signal(signal.SIGSTOP)
    old.signal(signal.SIGKILL)
    if news != "before the new epoch":
        tree.sampler("new", 21, rate=0).wait()
    if news == "after it":
        sink.expect("Hello 21")
    with caller_of("new") as sibling:
        greet(sibling, POSITION.pack(stream, epoch, 30))
    lagging.signal(signal.SIGCONT)
    sink.expect(r"a gap: 10 messages from position \S+:20 on")
    if news == "before the new epoch":
        tree.sampler("new", 21, rate=0).wait()
    sink.expect("Hello 21")
    assert numbers(sink.stdout) == [*range(1, 21), *range(1, 22)]


def test_the_end_of_a_dead_roots_epoch_reaches_a_child_that_never_greets(tree: Tree) -> None:
    """Nor does one whose parent is busy. The news comes before the new root's first message."""
    tree.relay("root")
    with fmq.Transport(tree.transport) as own, own.channel("sub", connect="ipc://root", sequence="on") as child:
        eventually(lambda: child.peer_count)
        with own.channel("pub", bind="ipc://old", sequence="keep") as old_root:
            child.attach("+ipc://old")
            while not child.figure("repeats"):
                message = own.message(b"old")
                message.position = fmq.Position(fmq.stream_id("tree"), 1, 19)
                old_root.send(message)
                with contextlib.suppress(TimeoutError):
                    child.receive(0.01)
        with caller_of("root") as sibling:
            greet(sibling, POSITION.pack(fmq.stream_id("tree"), 1, 30))
        tree.sampler("root")
        for _ in range(20):
            child.receive(LONG)
        assert child.figure("lost") == 10


@pytest.mark.parametrize("joins", ["before the news", "after the history has moved on"])
def test_a_newcomer_under_a_new_root_has_missed_nothing_of_the_old_one(programs: Programs, joins: str) -> None:
    tree, is_early = Tree(programs, "shmem"), joins == "before the news"
    tree.relay("root", flags="--history-size 1000")
    if is_early:
        sink = tree.sink("sink", "root")
        wait_for_level(programs, "sink", 2)
    else:
        tree.sampler("root", 100, rate=0).wait()
    with caller_of("root") as old_child:
        greet(old_child, POSITION.pack(fmq.stream_id("tree"), 1, 30))
    if is_early:
        tree.sampler("root", 3, rate=0).wait()
    else:
        # Its search hears the root's standing before it reads the history.
        sink = tree.sink("sink", "dead root")
    sink.expect("Hello 3" if is_early else "Hello 100")
    assert "a gap" not in sink.output


def test_a_tree_that_has_split_between_two_roots_joins_again(tree: Tree) -> None:
    tree.relay("spare", inlet="spare-in")
    early = tree.relay("a", "main spare")
    early.expect("its parent is now ipc://spare")
    tree.relay("main")
    tree.relay("b", "main")
    early.expect("ERROR.*split between the roots ipc://main and ipc://spare")
    early.expect("its parent is now ipc://main")
    sinks = [tree.sink(f"sink-{name}", name) for name in "ab"]
    tree.sampler("a", 20, rate=0).wait()
    eventually(lambda: all(numbers(sink.stdout) == list(range(1, 21)) for sink in sinks))


def test_two_addresses_of_one_root_are_no_split(programs: Programs) -> None:
    tree = Tree(programs, "zeromq")
    tree.relay("root")
    sink = tree.sink("sink", "alias root", "replayFrom=start,parentTimeoutMs=100")
    sink.expect("its parent is now ipc://root")
    for suffix in "", ".service":
        Path(f"alias{suffix}").symlink_to(f"root{suffix}")
    tree.sampler()
    flows(sink)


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


@contextlib.contextmanager
def slow_ways_to(relay: str) -> Iterator[None]:
    """Gives a relay the further names slow1 and slow2, by which 2 MB take over 0.6 s to or from its service."""
    listeners = [socket.create_server(f"slow{at}.service", family=socket.AF_UNIX) for at in (1, 2)]
    must_end = threading.Event()

    def carry(source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 16):
                target.sendall(chunk)
                time.sleep(len(chunk) / 3e6)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def accept() -> None:
        with contextlib.ExitStack() as stack:
            while not must_end.is_set():
                for listener in select.select(listeners, [], [], 0.05)[0]:
                    near, far = map(stack.enter_context, (listener.accept()[0], socket.socket(socket.AF_UNIX)))
                    far.connect_ex(f"{relay}.service")
                    for ends in (near, far), (far, near):
                        threading.Thread(target=carry, args=ends, daemon=True).start()

    for at in 1, 2:
        Path(f"slow{at}").symlink_to(relay)
    thread = threading.Thread(target=accept)
    thread.start()
    try:
        yield
    finally:
        must_end.set()
        thread.join()
        for listener in listeners:
            listener.close()


@pytest.mark.parametrize("way", ["from a producer", "through a relay", "from the history", "from an ending relay"])
def test_a_message_gets_over_a_link_that_takes_longer_than_the_timeout(programs: Programs, way: str) -> None:
    tree, message = Tree(programs, "zeromq"), bytes(2_000_000)
    tree.relay("root")
    middle = tree.relay("middle", "root", "--leave-timeout 30")
    slow: dict[str, Any] = {"connect": "ipc://slow1,ipc://slow2", "parent": "first", "parentTimeoutMs": 300}
    near: dict[str, Any] = {"connect": "ipc://root", "parent": "first"}
    with slow_ways_to("middle"), caller_of("middle") as caller, fmq.Transport("zeromq") as transport:
        if way == "through a relay":
            inlet = f"name=data-in,type=sub,parentTimeoutMs=300,{tree.under('slow1 slow2')}"
            tree.start("a", ["fmq", "relay"], inlet, "name=data-out,type=pub,method=bind,address=ipc://a")
        up = {"from a producer": slow, "through a relay": {**near, "connect": "ipc://a"}}.get(way, near)
        producer = transport.channel("push", linger=0, **up)
        # Until its first answer, a parent has more time. The last one waits for the receipt of the one before it.
        for count, each in enumerate([b"first", message, b"last"], 1):
            producer.send(each)
            eventually(lambda: greet(caller).endswith(struct.pack("<Q", count)))  # noqa: B023
        if up is near:
            subscriber = transport.channel("sub", replayFrom="1", gapTimeoutMs=10**6, **slow)
            if way == "from an ending relay":
                eventually(lambda: channel_of(programs, "middle", "data-out[0]")["peers"])
                middle.signal(signal.SIGTERM)
            assert bytes(subscriber.receive(timeout=LONG)) == message


def test_a_receipt_from_before_a_reset_keeps_no_relay_busy(programs: Programs) -> None:
    tree = Tree(programs, "zeromq")
    root = tree.relay("root")
    inlet = f"name=data-in,type=sub,parentTimeoutMs=60000,{tree.under('root')}"
    relay = tree.start("a", ["fmq", "relay"], inlet, "name=data-out,type=pub,method=bind,address=ipc://a")
    eventually(lambda: channel_of(programs, "a", "data-in[0]")["figures"]["level"])
    root.signal(signal.SIGSTOP)
    with caller_of("a") as producer:
        producer.send(b"FMQT\x04\x02\0\0" + POSITION.pack(1, 1, 0) + struct.pack("<QQ", 1, 0))
        greet(producer)
    programs.run("fmq", "ctl", "--device", "a", "state", "DEVICE_READY")
    root.signal(signal.SIGCONT)
    with caller_of("root") as caller:
        eventually(lambda: greet(caller))
    programs.run("fmq", "ctl", "--device", "a", "state", "RUNNING")

    def rests() -> bool:
        def ticks() -> int:
            return sum(map(int, Path(f"/proc/{relay.pid}/stat").read_text().rpartition(")")[2].split()[11:13]))

        before = ticks()
        time.sleep(0.3)
        return ticks() == before

    eventually(rests)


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


def test_a_root_goes_past_any_epoch_that_a_child_of_its_version_names(programs: Programs) -> None:
    tree, future = Tree(programs, "zeromq"), 2**63
    root = tree.relay("root")
    with caller_of("root") as child:
        child.send(b"FMQT\x01" + bytes(11))
        root.expect("a child speaks another version")
        tree.sampler(count=1).wait()
        own = eventually(lambda: greet(child))
        stream, _, _ = POSITION.unpack(own)
        greet(child, POSITION.pack(stream ^ 1, 1, 1) + POSITION.pack(stream, future, 1))
        tree.sampler(count=1).wait()
        eventually(lambda: greet(child) == own + POSITION.pack(stream, future + 1, 1))


@contextlib.contextmanager
def service_for(programs: Programs, subscribers: int) -> Iterator[zmq.Socket[bytes]]:
    """Stands in for a relay's, with so many channels of one transport under it."""
    with zmq.Context() as context, context.socket(zmq.ROUTER) as service:
        service.linger, service.rcvtimeo = 0, int(LONG * 1000)
        service.bind("ipc://a.service")
        programs.start(BUILD / "ctest/streams/bench-tree", "subscribe", str(subscribers), "ipc://a", "parent=first")
        yield service


def test_the_channels_of_a_transport_share_connections_to_a_service(programs: Programs) -> None:
    count = 200
    connections: dict[bytes, bytes] = {}
    with service_for(programs, count) as service:
        while len(connections) < count:
            identity, tag, _ = service.recv_multipart()
            connections[tag] = identity
            # One that gets no standing stops greeting.
            service.send_multipart([identity, bytes(8), b"FMQT\x04\x01" + bytes(10)])
    assert sorted(Counter(connections.values()).values()) == [count - 128, 128]


def test_greetings_do_not_pile_up_behind_other_replies(programs: Programs) -> None:
    start, greetings = time.monotonic(), 0
    with service_for(programs, 128) as service:
        while greetings < 256 or time.monotonic() < start + 2:
            if service.poll(20):
                identity, _, frame = service.recv_multipart()
                greetings += frame.startswith(b"FMQT")
                service.send_multipart([identity, b"somebody", b"FMQA"])
    # One more may go for each eighth of the timeout that passes in silence.
    assert greetings <= 257 + 16 * (time.monotonic() - start)


def test_each_tag_on_a_connection_has_its_own_place_in_the_history(programs: Programs) -> None:
    tree = Tree(programs, "zeromq")
    tree.relay("root")
    tree.sampler(count=1).wait()
    with caller_of("root") as child:

        def read_on(tag: bytes) -> bytes:
            child.send_multipart([tag, b"FMQR\x01" + bytes(35)])
            echo, reply = child.recv_multipart()
            assert echo == tag
            return reply[16:]

        first = eventually(lambda: read_on(b"1" * 8))
        assert b"Hello 1" in first
        assert [read_on(b"2" * 8), read_on(b"1" * 8)] == [first, b""]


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


@pytest.mark.parametrize(
    ("channels", "complaint"),
    [
        ("name=data-out,type=push,method=bind,address=ipc://a", "give type=pub and method=bind"),
        ("name=data-out,type=pub,method=bind,address=ipc://a,sequence=on", "remove sequence=on"),
        ("name=data-out,type=pub,method=bind,address=ipc://a,parent=any", "a pub channel cannot have a parent"),
        ("name=data-out,type=pub,address=@ipc://a name=data-in,type=sub,method=bind,parent=any", "cannot bind"),
        ("name=data-out,type=pub,address=@ipc://a name=in,type=sub,address=+ipc://b,parent=any", "--in-channel"),
        (
            "name=data-out,type=pub,address=@ipc://a name=data-in,type=sub,method=connect,address=name://b/",
            "add parent",
        ),
        ("name=data-out,type=pub,method=bind,address=name://relays/", "give this one a name"),
        ("name=data-out,type=pub,method=bind,address=tcp://127.0.0.1:5555,tcp://127.0.0.1:5556", "the next port"),
    ],
)
def test_a_wrong_relay_is_refused(programs: Programs, channels: str, complaint: str) -> None:
    flags = f"relay --id relay --transport zeromq --control static --channel-config {channels}"
    assert complaint in programs.run("fmq", *flags.split(), status=1).output


def topology(sinks: str, link: str = "fan-out = 2", count: int = ENDLESS, samplers: str = "") -> Path:
    return write(
        "t.toml",
        f"""
        device.sampler = {{ command = ["{EXAMPLE}/sampler", "--rate", "200", "--count", "{count}"]{samplers} }}
        device.sink = {{ command = ["{EXAMPLE}/sink", "--count", "0"], {sinks} }}
        link = [{{ from = "sampler.data", to = "sink.data", pattern = "pub-sub", {link} }}]
        """,
    )


def pid_of(relay: str) -> int:
    (found,) = (pid for pid in pids_of("fmq") if f"{relay}\0" in Path(f"/proc/{pid}/cmdline").read_text())
    return found


def test_a_fan_out_limit_builds_the_tree(programs: Programs) -> None:
    file = topology("count = 40, host = [1, 2]", "fan-out = 4")
    graph = programs.run("fmq", "graph", file, "--instances", "--json").json()
    names = [node["name"] for node in graph["nodes"]]
    assert max(Counter(edge["from"] for edge in graph["edges"]).values()) == 4
    assert sorted(edge["to"] for edge in graph["edges"]) == list(range(1, len(names)))
    assert all(edge["transport"] == "shmem" for edge in graph["edges"] if names[edge["to"]].startswith("sink"))
    refusal = programs.run("fmq", "check", topology("count = 4", "fan-out = 2, pairwise = true"), status=2)
    assert "remove pairwise" in refusal.output


@pytest.mark.parametrize(
    ("transport", "number"), [("shmem", signal.SIGKILL), ("zeromq", signal.SIGKILL), ("shmem", signal.SIGSTOP)]
)
def test_a_run_outlives_a_relay_and_ends_with_no_loss(programs: Programs, transport: str, number: int) -> None:
    count = 600
    run = programs.start("fmq", "run", topology("count = 5", count=count), "--transport", transport)
    run.expect("Hello 20")
    kill(pid_of("tree1-level2-0"), number)
    lines = run.wait().stdout.splitlines(keepends=True)
    for sink in range(5):
        assert numbers("".join(it for it in lines if it.startswith(f"sink-{sink} "))) == list(range(1, count + 1))


def test_what_the_root_of_a_run_misses_is_a_gap(programs: Programs) -> None:
    file = topology(
        "count = 1", "fan-out = 2, from-properties = { sndBufSize = 5 }, to-properties = { rcvBufSize = 5 }"
    )
    run = programs.start("fmq", "run", file, "--transport", "shmem")
    run.expect("Hello 20")
    root = pid_of("tree1-root")
    kill(root, signal.SIGSTOP)
    goal = channel_of(programs, "sampler", "data[0]")["sent"]["messages"] + 100
    eventually(lambda: channel_of(programs, "sampler", "data[0]")["sent"]["messages"] > goal)
    kill(root, signal.SIGCONT)
    run.expect(r"^sink.*a gap: \d+ messages")


@pytest.mark.parametrize("publishers", [1, 2])
def test_the_root_of_a_run_numbers_the_messages_of_several_publishers(programs: Programs, publishers: int) -> None:
    programs.start("fmq", "run", topology("count = 1", samplers=f", count = {publishers}")).expect("Hello 20")
    assert ("gaps" in channel_of(programs, "tree1-root", "data-in[0]")["figures"]) == (publishers == 1)


def test_the_example(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/tree/topology.toml", transport)


@pytest.mark.parametrize("more", ["--flood 200", "--flood 0 --hang"])
def test_many_subscribers_get_each_message_once(programs: Programs, more: str) -> None:
    flags = f"--subscribers 64 --seconds 0.3 --samples 30 --kills 1 {more}"
    assert (
        "each message once" in programs.run(sys.executable, PROJECT / "benches/tree.py", BUILD, *flags.split()).stdout
    )
