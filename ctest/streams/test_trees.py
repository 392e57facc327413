"""Distribution trees of relays, between the unchanged sampler and sink of the first example."""

import re
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest

from fmq_testing import BUILD, PROJECT, Process, Programs, check_example, eventually, kill, pids_of, write

EXAMPLE = BUILD / "examples-c/1-1"
ENDLESS = 10**9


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

    def relay(self, name: str, parents: str = "", flags: str = "") -> Process:
        above = f"type=sub,{self.under(parents)}" if parents else "type=pull,method=bind,address=ipc://in"
        below = f"name=data-out,type=pub,method=bind,address={self.scheme}{name}"
        return self.start(
            name, ["fmq", "relay", "--leave-timeout", "1", *flags.split()], f"name=data-in,{above}", below
        )

    def sink(self, name: str, parents: str) -> Process:
        channel = f"name=data,type=sub,replayFrom=start,{self.under(parents)}"
        return self.start(name, [f"{EXAMPLE}/sink", "--count", "0"], channel)

    def sampler(self, parents: str = "", count: int = ENDLESS, name: str = "sampler") -> Process:
        way = self.under(parents) if parents else "method=connect,address=ipc://in"
        command = [f"{EXAMPLE}/sampler", "--rate", "200", "--count", str(count)]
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
    flows(*sinks)
    assert parent_of(edge, "a") != victim
    assert "its parent is now" not in sinks[0].output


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
    flows(sink)
    assert parent_of(sink, "orphan") == "spare"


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
    flows(sink)
    assert parent_of(sink, "") == "relays/c"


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
    (root,) = (it for it in programs.run("fmq", "status", "--json").json()["devices"] if it["id"] == "new")
    assert [it["peers"] for it in root["channels"] if it["name"] == "data-out[0]"] == [1]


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
    assert got[-1] - got[0] + 1 - len(got) >= lost > 0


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
    ],
)
def test_a_wrong_relay_is_refused(programs: Programs, channels: str, complaint: str) -> None:
    flags = f"relay --id relay --transport zeromq --control static --channel-config {channels}"
    assert complaint in programs.run("fmq", *flags.split(), status=1).output


def topology(sinks: str, link: str = "fan-out = 2", count: int = ENDLESS) -> Path:
    return write(
        "t.toml",
        f"""
        device.sampler.command = ["{EXAMPLE}/sampler", "--rate", "200", "--count", "{count}"]
        device.sink = {{ command = ["{EXAMPLE}/sink", "--count", "0"], {sinks} }}
        link = [{{ from = "sampler.data", to = "sink.data", pattern = "pub-sub", {link} }}]
        """,
    )


def test_a_fan_out_limit_builds_the_tree(programs: Programs) -> None:
    file = topology("count = 40, host = [1, 2]", "fan-out = 4")
    graph = programs.run("fmq", "graph", file, "--instances", "--json").json()
    names = [node["name"] for node in graph["nodes"]]
    assert max(Counter(edge["from"] for edge in graph["edges"]).values()) == 4
    assert sorted(edge["to"] for edge in graph["edges"]) == list(range(1, len(names)))
    assert all(edge["transport"] == "shmem" for edge in graph["edges"] if names[edge["to"]].startswith("sink"))
    refusal = programs.run("fmq", "check", topology("count = 4", "fan-out = 2, pairwise = true"), status=2)
    assert "remove pairwise" in refusal.output


def test_a_run_outlives_a_relay_and_ends_with_no_loss(programs: Programs, transport: str) -> None:
    count = 600
    run = programs.start("fmq", "run", topology("count = 5", count=count), "--transport", transport)
    run.expect("Hello 20")
    (victim,) = (pid for pid in pids_of("fmq") if b"tree1-level2-0\0" in Path(f"/proc/{pid}/cmdline").read_bytes())
    kill(victim)
    lines = run.wait().stdout.splitlines(keepends=True)
    for sink in range(5):
        assert numbers("".join(it for it in lines if it.startswith(f"sink-{sink} "))) == list(range(1, count + 1))


def test_the_example(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/tree/topology.toml", transport)


def test_many_subscribers_get_each_message_once(programs: Programs) -> None:
    flags = "--subscribers 64 --seconds 0.3 --flood 200 --parent-timeout 2000"
    assert (
        "each message once" in programs.run(sys.executable, PROJECT / "benches/tree.py", BUILD, *flags.split()).stdout
    )
