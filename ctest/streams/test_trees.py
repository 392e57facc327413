"""How the nodes of a tree find, keep and change their parents."""

import re
import signal
from collections import Counter

import pytest

from fmq_testing import Programs, eventually
from trees import Tree, flows, numbers, parent_of, wait_for_level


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
