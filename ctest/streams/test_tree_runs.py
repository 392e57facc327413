"""Whole trees: from a topology file, the example and the benchmark."""

import signal
import sys
from collections import Counter
from pathlib import Path

import pytest

from fmq_testing import BUILD, PROJECT, Programs, check_example, eventually, kill, pids_of, write
from trees import ENDLESS, EXAMPLE, channel_of, numbers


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
