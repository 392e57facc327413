"""What channels do while the directory is away, and when it returns."""

import shutil
import signal
import time
from collections.abc import Callable
from pathlib import Path

import pytest
from nodes import Site, passes

from etcd import Etcd
from fmq_testing import Programs, eventually

pytest_plugins = ["nodes"]

# Seconds. Waiting for the directory would take --init-timeout, or for ever.
PROMPTLY = 5


@pytest.fixture
def etcd(start_etcd: Callable[..., Etcd], monkeypatch: pytest.MonkeyPatch) -> Etcd:
    cluster = start_etcd()
    monkeypatch.setenv("FMQ_DIRECTORY", cluster.url)
    return cluster


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_cluster_loses_its_leader_in_mid_run(
    site: Site, start_etcd: Callable[..., Etcd], monkeypatch: pytest.MonkeyPatch, fate: int
) -> None:
    cluster = start_etcd(members=3)
    monkeypatch.setenv("FMQ_DIRECTORY", cluster.url)
    # Each process starts with a member of its own choice, so some of them lose theirs.
    senders = [site.node("push").connect("store") for _ in range(6)]
    first, bystander = site.node("pull").bind("store"), site.node("pull").bind("bystander")
    for sender in senders:
        passes(sender, first)
    cluster.members[cluster.leader()].signal(fate)
    for sender in senders:
        passes(sender, first)
    first.kill()
    second = site.node("pull").bind("store")
    eventually(lambda: second.peers() == len(senders))
    for sender in senders:
        passes(sender, second)
    assert "is held by node7" in second.ask("attach @name://bystander")
    passes(site.node("push").connect("bystander"), bystander)


@pytest.mark.parametrize("lose_data", [False, True])
def test_data_flows_while_etcd_is_down_and_names_return(site: Site, etcd: Etcd, lose_data: bool) -> None:
    sender, receiver = site.node("push").connect("store"), site.node("pull").bind("store")
    passes(sender, receiver)
    before = site.entries()
    etcd.kill(lose_data)
    sender.process.expect("no endpoint answers .*Connection refused")
    passes(sender, receiver)

    late_sender, late_receiver = site.node("push").connect("late"), site.node("pull")
    late_sender.send(range(100))
    late_receiver.tell("attach @name://late")
    late_receiver.process.expect("no endpoint answers")
    etcd.start()
    assert late_receiver.answer() == "ok"
    late_receiver.expect(range(100))
    eventually(lambda: site.entries("store") == before)
    passes(sender, receiver)
    assert "ERROR" not in sender.process.output + receiver.process.output


def test_data_flows_while_the_folder_is_gone_and_names_return(site: Site, transport: str) -> None:
    sender = site.node("push", directory="names").connect("store")
    receiver = site.node("pull", directory="names").bind("store")
    passes(sender, receiver)
    receiver.process.signal(signal.SIGSTOP)
    shutil.rmtree("names")
    Path("names").touch()
    receiver.process.signal(signal.SIGCONT)
    for node in (sender, receiver):
        node.process.expect("Not a directory")
    passes(sender, receiver)
    Path("names").unlink()
    eventually(lambda: "online" in site.admin("list", "--directory", "names"))
    passes(sender, receiver)


def test_a_lost_lease_and_a_compaction_are_survived(site: Site, etcd: Etcd) -> None:
    sender, receiver = site.node("push").connect("store"), site.node("pull").bind("store")
    passes(sender, receiver)
    sender.process.signal(signal.SIGSTOP)
    etcd.ctl("lease", "revoke", etcd.ctl("lease", "list").split()[-1])
    site.await_state("store", "online")
    receiver.stop()
    successor = site.node("pull").bind("store")
    etcd.ctl("compact", etcd.ctl("get", "x", "--write-out=fields").split('"Revision" : ')[1].split()[0])
    sender.process.signal(signal.SIGCONT)
    eventually(successor.peers)
    passes(sender, successor)


def test_a_holder_that_was_stopped_past_its_lease_yields(site: Site, etcd: Etcd, transport: str) -> None:
    sender, first = site.node("push").connect("store"), site.node("pull").bind("store")
    passes(sender, first)
    first.process.signal(signal.SIGSTOP)
    etcd.ctl("lease", "revoke", etcd.ctl("lease", "list").split()[-1])
    second = site.node("pull").bind("store")
    eventually(second.peers)
    passes(sender, second)
    first.process.signal(signal.SIGCONT)
    first.process.expect("its registration lapsed, and now name://store is held by node2")
    passes(sender, second)
    second.stop()
    first.process.expect("name://store is registered again")
    eventually(lambda: first.peers() == 1 == sender.peers())
    passes(sender, first)


def test_a_directory_that_hangs_holds_up_no_close_and_no_signal(site: Site, etcd: Etcd, programs: Programs) -> None:
    def start_sink(name: str) -> list[str]:
        channel = f"name=data,type=pull,method=bind,address=name://{name}"
        return ["fairmq-sink", "--id", name, "--control", "static", "--channel-config", channel]

    node, running = site.node("pull"), programs.start(*start_sink("running"))
    for number in range(40):
        node.bind(f"n{number}")
    running.expect("---> RUNNING")
    etcd.members[0].signal(signal.SIGSTOP)
    binding = programs.start(*start_sink("binding"))
    binding.expect("---> BINDING")
    started = time.monotonic()
    for device in (running, binding):
        device.signal(signal.SIGTERM)
    node.stop()
    for device in (running, binding):
        device.wait()
    assert time.monotonic() - started < PROMPTLY


def test_a_directory_that_never_answers_is_an_error(site: Site, programs: Programs) -> None:
    listing = programs.start("fmq", "directory", "list", "--directory", "etcd://127.0.0.1:1,127.0.0.1:2")
    answer = site.node("pull", directory="etcd://127.0.0.1:1", init_timeout="1").ask("attach @name://store")
    assert "cannot bind name://store within --init-timeout 1: directory etcd://127.0.0.1:1/fmq: no endpoint" in answer
    assert "127.0.0.1:2: Connection refused" in listing.wait(1).stderr
