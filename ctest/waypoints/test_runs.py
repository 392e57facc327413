"""Links with `via`, under fmq run, check, graph and status."""

import json
import os
import re
import signal
from collections.abc import Iterator
from pathlib import Path

import pytest
from brokers import PASSWORD, Broker, feed, running
from ends import Ends, await_all, bodies, received, script, texts

from fmq_testing import BUILD, Process, Programs, eventually, kill, write

# The start of a broker has its own limit.
pytestmark = pytest.mark.timeout(300, func_only=True)

NOWHERE = "amqp://127.0.0.1:1/queue"


@pytest.fixture(scope="module")
def brokers() -> Iterator[list[Broker]]:
    with running(3) as started:
        yield started


def topology(
    via: object, sent: list[str] | Path | None = None, consumer: str | None = "", more: str = "", top: str = ""
) -> Path:
    """`consumer` holds further words of its command, and then further keys. With None, an end is left out."""
    text, link = f"{top}\n", f'[[link]]\npattern = "push-pull"\nvia = {json.dumps(via)}\n{more}\n'
    if sent is not None:
        file = sent if isinstance(sent, Path) else script(sent)
        text += f'[device.producer]\ncommand = ["waypoint-end", "--send", "{file}"]\n'
        link += 'from = "producer.data"\n'
    if consumer is not None:
        words, _, keys = consumer.partition("\n")
        text += f"[device.consumer]\ncommand = {json.dumps(['waypoint-end', *words.split()])}\n{keys}\n"
        link += 'to = "consumer.data"\n'
    return write("topology.toml", text + link)


def stop(programs: Programs, run: Process) -> None:
    programs.run("fmq", "ctl", "stop")
    run.wait()


def got_by(run: Process, device: str) -> list[str]:
    return sorted(re.findall(rf"^{device} *\| got \S+ (.*)$", run.stdout, re.MULTILINE))


def test_a_run_through_two_brokers_ends_by_itself(programs: Programs, brokers: list[Broker]) -> None:
    via, sent = [broker.url(broker.create()) for broker in brokers[:2]], [*texts(500), "a||c"]
    run = programs.run("fmq", "run", topology(via, sent, f"--count {len(sent)}"))
    assert bodies(run) == sent and len({id for id, _ in received(run)}) == len(sent)


def test_each_end_can_be_a_run_of_its_own(programs: Programs, brokers: list[Broker]) -> None:
    via, sent = [brokers[0].url(brokers[0].create())], texts(500)
    programs.run("fmq", "run", topology(via, sent, None))
    assert bodies(programs.run("fmq", "run", topology(via, None, "--count 500"))) == sent


def test_a_stop_in_full_flow_loses_and_repeats_nothing(programs: Programs, brokers: list[Broker]) -> None:
    via, sent = [broker.url(broker.create()) for broker in brokers[:2]], texts(1500)
    first = programs.start("fmq", "run", topology(via, sent, "--pause-ms 10"))
    first.expect("all is sent")
    await_all(sent[:10], first)
    stop(programs, first)
    left = len(sent) - len(bodies(first))
    assert left > 0
    second = programs.run("fmq", "run", topology(via, None, f"--count {left}"))
    assert sorted(bodies(first, second)) == sorted(sent)


def test_a_stop_with_the_broker_down_keeps_the_messages_on_disk(programs: Programs) -> None:
    run = programs.start("fmq", "run", topology([NOWHERE], texts(100), None, top="stop-timeout = 9"))
    run.expect("all is sent")
    eventually(lambda: re.search("waypoint1-in.* cannot use 1 of its brokers", programs.run("fmq", "status").stdout))
    stop(programs, run)
    assert programs.run("fmq", "inspect", "--list", "fmq-aside/waypoint1-in").stdout.count("\n") == 100


def test_killed_waypoints_are_restarted(programs: Programs, brokers: list[Broker]) -> None:
    """The producer reads a pipe, so that it is not done before the kills."""
    via, sent = [broker.url(broker.create()) for broker in brokers[:2]], texts(6000)
    os.mkfifo(pipe := Path("pipe").absolute())
    with pipe.open("r+b", buffering=0) as lines:
        run = programs.start("fmq", "run", topology(via, pipe))
        pids = [Ends(programs).report(f"waypoint1-{role}")["pid"] for role in ("in", "move1", "out")]
        lines.write(Path(script(sent[:3000])).read_bytes())
        await_all(sent[:1], run)
        for pid in pids:
            kill(pid, signal.SIGKILL)
        lines.write(Path(script(sent[3000:])).read_bytes())
    run.expect("(?s)(restart 1 of 5.*){3}")
    await_all(sent, run)
    assert len(set(received(run))) == len(sent)


@pytest.mark.parametrize("distribution", ["balanced", "multicast"])
def test_consumers_read_shards_and_gain_one(programs: Programs, brokers: list[Broker], distribution: str) -> None:
    queue, sent = distribution, texts(300)
    for number, broker in enumerate(brokers):
        broker.fill(broker.create(queue), sent[number::3])
    via = [[broker.url(queue) for broker in brokers[:2]]]
    file = topology(via, None, "--pause-ms 5\ncount = 2", f'distribution = "{distribution}"')
    run = programs.start("fmq", "run", file)
    await_all(sent[0::3] + sent[1::3], run)
    if distribution == "balanced":
        sent += feed(brokers[:2], queue, lambda: got_by(run, "consumer-0") and got_by(run, "consumer-1"))
    programs.run("fmq", "ctl", "broker", "add", brokers[2].url(queue))
    eventually(lambda: len(bodies(run)) == len(sent) * (2 if distribution == "multicast" else 1))
    stop(programs, run)

    shares = [got_by(run, f"consumer-{index}") for index in (0, 1)]
    if distribution == "multicast":
        assert shares == [sorted(sent)] * 2
    else:
        assert all(shares) and sorted(shares[0] + shares[1]) == sorted(sent)


def test_the_example_runs(programs: Programs, brokers: list[Broker]) -> None:
    local, centre = (broker.url(broker.create()) for broker in brokers[:2])
    file = BUILD / "examples-c/waypoints/topology.toml"
    run = programs.start("fmq", "run", file, "--set", f"local={local}", "--set", f"global={centre}")
    for number in range(6):
        run.expect(rf"Hello {number + 1} has the id \w+:\d+:{number}$")
    stop(programs, run)


def test_the_graph_has_waypoints_on_the_hosts_of_their_devices(programs: Programs) -> None:
    via = ["amqp://localhost/a", ["amqps://alice@one/b?password-file=vault", "amqps://alice@two/b"]]
    file = topology(via, [], "\ncount = 2\nhost = [1, 2]")
    assert "no mistakes in 7 devices" in programs.run("fmq", "check", file).stdout
    graph = programs.run("fmq", "graph", "--json", "--instances", file).json()
    names = [node["name"] for node in graph["nodes"]]
    edges = {(names[edge["from"]], edge["transport"], names[edge["to"]]) for edge in graph["edges"]}
    shards = ["amqps://one:5671/b", "amqps://two:5671/b"]
    assert edges == {
        ("producer", "shmem", "waypoint1-in"),
        ("waypoint1-in", "amqp", "amqp://localhost:5672/a"),
        ("amqp://localhost:5672/a", "amqp", "waypoint1-move1"),
        *(("waypoint1-move1", "amqp", shard) for shard in shards),
        *((shard, "amqp", f"waypoint1-out-{index}") for shard in shards for index in (0, 1)),
        *((f"waypoint1-out-{index}", "shmem", f"consumer-{index}") for index in (0, 1)),
    }
    for form in ("dot", "mermaid", "json"):
        assert not re.search("alice|vault", programs.run("fmq", "graph", "--format", form, file).stdout)


@pytest.mark.parametrize(
    ("via", "consumer", "more", "cause"),
    [
        ([f"amqps://alice:{PASSWORD}@host/a"], "", "", "must not hold a password"),
        ([], "", "", "0 stops"),
        (["amqp://host/a", "amqp://host:5672/a"], "", "", "comes twice"),
        (["tcp://host:5555"], "", "", "write it as amqps://"),
        ([NOWHERE], "", "pairwise = true", "never meet"),
        ([NOWHERE], "", 'distribution = "multicats"', "multicast"),
        ([NOWHERE], "\ncount = 2\nhost = [0, 1]", 'distribution = "multicast"', "must share a host"),
    ],
)
def test_check_names_mistakes(programs: Programs, via: list[str], consumer: str, more: str, cause: str) -> None:
    output = programs.run("fmq", "check", topology(via, [], consumer, more), status=2).output
    assert re.search(rf"topology.toml:\d+: .*{cause}", output) and "1 mistake:" in output and "s3cret" not in output


def test_the_address_and_the_virtual_host_tell_queues_apart(programs: Programs) -> None:
    via = [f"amqp://host:5672{rest}" for rest in ("/a?vhost=x", "/a?vhost=y", "?address=a", "?address=b")]
    graph = programs.run("fmq", "graph", "--json", topology(via, [])).json()
    assert set(via) <= {node["name"] for node in graph["nodes"]}


def test_a_password_in_the_file_is_refused(programs: Programs) -> None:
    file = topology(["amqps://alice@host/a"], [], top=f'env = {{ FMQ_AMQP_PASSWORD = "{PASSWORD}" }}')
    output = programs.run("fmq", "check", file, status=2).output
    assert "`env` holds the password" in output and "s3cret" not in output
