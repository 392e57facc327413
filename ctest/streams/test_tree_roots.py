"""A tree whose root dies, restarts or has a rival."""

import contextlib
import signal
from pathlib import Path

import pytest
from greeting import POSITION, caller_of, greet

import fmq
from fmq_testing import LONG, Programs, eventually
from trees import PATIENT, Tree, channel_of, flows, numbers, parent_of, wait_for_level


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
