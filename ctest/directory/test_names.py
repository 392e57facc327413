"""Binding and following names. Each case with the fixture `store` runs on a folder and on etcd."""

import os
import signal
import socket
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import pytest
from nodes import Site, passes

from fmq_testing import Programs, eventually, kill
from hosts import OWN_IP, Host

pytest_plugins = ["nodes"]

# Seconds. A wait for an etcd lease takes at least 8.
WITHOUT_A_LEASE = 6


def test_sends_are_queued_until_the_name_is_bound(site: Site, store: str, transport: str) -> None:
    sender = site.node("push").connect("store")
    sender.send(range(500))
    receiver = site.node("pull").bind("store")
    receiver.expect(range(500))
    entry = site.entries()["store"]
    assert (entry["state"], entry["holder"]["pid"]) == ("online", receiver.process.pid)
    assert entry["address"].startswith(f"tcp://{OWN_IP}:")
    receiver.stop()
    site.await_state("store", None)


def test_a_device_that_returns_on_a_new_port_gets_its_queue(site: Site, store: str, transport: str) -> None:
    site.admin("set", "store", "tcp://127.0.0.1:5001")
    sender, first = site.node("push").connect("store"), site.node("pull").bind("store")
    passes(sender, first)
    first.kill()
    sender.await_peers(0)
    sender.send(range(100, 600))
    site.admin("set", "store")
    started = time.monotonic()
    second = site.node("pull").bind("store")
    assert time.monotonic() - started < WITHOUT_A_LEASE
    # The sender is in no call now.
    second.expect(range(100, 600))
    assert not site.entries()["store"]["address"].endswith(":5001")


def test_a_killed_device_restarts_at_once_on_another_host(site: Site, store: str, add_host: Callable[[], Host]) -> None:
    here, there = add_host(), add_host()
    sender = site.node("push").connect("store")
    # In a pid namespace of its own, as on a real host, so that only its port can tell of its death.
    first = site.node("pull", on=here, has_own_pids=True).bind("store")
    passes(sender, first)
    first.kill()
    sender.await_peers(0)
    sender.send(range(100, 600))
    started = time.monotonic()
    second = site.node("pull", on=there).bind("store")
    assert time.monotonic() - started < WITHOUT_A_LEASE
    second.expect(range(100, 600))
    assert site.entries()["store"]["address"].startswith(f"tcp://{there.ip}:")


def test_a_link_to_a_vanished_host_is_given_up(site: Site, store: str, add_host: Callable[[], Host]) -> None:
    here, there = add_host(), add_host()
    first = site.node("push", on=here, has_own_pids=True).bind("source")
    # With this timeout, only the directory can end the link.
    receiver = site.node("pull", peer_timeout="300").connect("source")
    passes(first, receiver)
    here.cut()
    first.kill()
    assert receiver.peers() == 1
    passes(site.node("push", on=there).bind("source"), receiver, range(100, 200))


def test_a_second_live_holder_is_an_error_that_names_the_first(site: Site, store: str) -> None:
    first, second = site.node("pull", id="first").bind("store"), site.node("pull")
    for rival in (second, first):
        assert f"name://store is held by first: data (pid {first.process.pid} on " in rival.ask("attach @name://store")
    passes(site.node("push").connect("store"), first)
    assert "cannot both bind and connect" in first.ask("attach +name://store")
    first.stop()
    second.bind("store")


def test_one_of_many_rivals_takes_over_from_the_dead(site: Site, store: str) -> None:
    site.node("pull").bind("store").kill()
    rivals = [site.node("pull") for _ in range(8)]
    for rival in rivals:
        rival.peers()
    for rival in rivals:
        rival.tell("attach @name://store")
    answers = [rival.answer() for rival in rivals]
    assert answers.count("ok") == 1
    assert sum(f"is held by node{answers.index('ok') + 1}: data" in answer for answer in answers) == 7


def test_a_dead_device_is_offline_though_its_child_lives(site: Site, store: str) -> None:
    parent = site.node("pull").bind("store")
    child = parent.fork()
    assert site.state("store") == "online"
    links = [str(path.readlink()) for path in Path(f"/proc/{child}/fd").iterdir()]
    assert not [link for link in links if link.startswith("socket:") or "holders" in link]
    parent.kill()
    site.await_state("store", "offline")
    kill(child)
    assert f"was node0: data (pid {parent.process.pid}" in site.admin("list")
    assert site.admin("remove", "--dead") == "names removed: 1\n"
    assert site.entries() == {}


@pytest.mark.parametrize("stranger_address", ["name://other", "tcp://127.0.0.1:5001"])
@pytest.mark.parametrize("own_type", ["push", "pull"])
def test_a_stranger_at_the_old_port_gets_and_loses_nothing(
    site: Site, transport: str, own_type: str, stranger_address: str
) -> None:
    peer_type = "pull" if own_type == "push" else "push"
    for name in ("store", "other"):
        site.admin("set", name, "tcp://127.0.0.1:5001")
    first = site.node(peer_type).bind("store")
    # From now on only its registration has the address. A plain socket may stand at one that was loaded.
    site.admin("set", "store")
    own = site.node(own_type).connect("store")
    eventually(own.peers)
    # With the first one's lock, the test keeps the entry as stale as an unexpired lease would.
    held = next(Path(os.environ["FMQ_RUNTIME_DIR"]).rglob("holders/store-*"))
    own.process.signal(signal.SIGSTOP)
    first.kill()
    with held.open("r+b") as stale:
        os.lockf(stale.fileno(), os.F_LOCK, 1)
        own.process.signal(signal.SIGCONT)
        stranger = site.node(peer_type)
        assert stranger.ask(f"attach @{stranger_address}") == "ok"
        own.process.expect("it is not the channel that has bound name://store")
        assert (own.peers(), stranger.peers()) == (0, 0)
        sender, receiver = (own, stranger) if own_type == "push" else (stranger, own)
        sender.tell("send 0 100")
        receiver.expect_nothing()
    if own_type == "push":
        site.node("pull").bind("store").expect(range(100))
    else:
        rightful = site.node("pull")
        assert rightful.ask(f"attach +{stranger_address}") == "ok"
        rightful.expect(range(100))


def test_a_fixed_address_is_bound_and_reaches_plain_sockets(site: Site, transport: str) -> None:
    for number, address in enumerate(["tcp://localhost:5001", "tcp://[::1]:5002", "ipc://socket", "ipc://@abstract"]):
        site.admin("set", f"n{number}", address)
        sender, plain = site.node("push").connect(f"n{number}"), site.node("pull")
        assert plain.ask(f"attach @{address}") == "ok"
        passes(sender, plain)
        assert f"name://n{number}: " in site.node("pull").ask(f"attach @name://n{number}")
        plain.stop()
        sender.await_peers(0)
        passes(sender, site.node("pull").bind(f"n{number}"))
        assert site.entries()[f"n{number}"]["address"] == address.replace("localhost", "127.0.0.1")


def test_an_address_for_all_interfaces_is_not_dialled(site: Site) -> None:
    site.admin("set", "store", "tcp://0.0.0.0:5001")
    sender, stranger = site.node("push").connect("store"), site.node("pull")
    assert stranger.ask("attach @tcp://127.0.0.1:5001") == "ok"
    sender.send(range(10))
    assert stranger.ask("receive 1 1000") == "ok"
    stranger.stop()
    site.node("pull").bind("store").expect(range(10))


def test_a_link_follows_a_changed_fixed_address(site: Site, store: str, transport: str) -> None:
    site.admin("set", "store", "tcp://127.0.0.1:5001")
    sender, old, new = site.node("push").connect("store"), site.node("pull"), site.node("pull")
    assert (old.ask("attach @tcp://127.0.0.1:5001"), new.ask("attach @tcp://127.0.0.1:5002")) == ("ok", "ok")
    passes(sender, old)
    site.admin("set", "store", "tcp://127.0.0.1:5002")
    eventually(lambda: new.peers() == 1 and old.peers() == 0)
    passes(sender, new, range(100, 200))


def test_the_registered_host_is_one_that_peers_reach(site: Site, add_host: Callable[[], Host]) -> None:
    host, folder = add_host(), {"FMQ_DIRECTORY": "names"}
    site.admin("set", "everywhere", "tcp://*:5001", env=folder)
    site.admin("set", "loopback", env=folder)
    receiver = site.node("pull", on=host, env=folder).bind("everywhere")
    site.node("pull", on=host, directory="names", network_interface="lo").bind("loopback")
    listed = site.admin("list", "--directory", "names")
    assert f"online  tcp://{host.ip}:5001 " in listed
    assert "online  tcp://127.0.0.1:" in listed
    passes(site.node("push", env=folder).connect("everywhere"), receiver)


@pytest.mark.parametrize(
    ("connects", "binds"), [("sub", "pub"), ("pair", "pair"), ("dealer", "dealer"), ("req", "rep"), ("pull", "push")]
)
def test_each_pattern_follows_a_name(site: Site, transport: str, connects: str, binds: str) -> None:
    follower = site.node(connects).connect("peer")
    for number in range(2):
        holder = site.node(binds).bind("peer")
        holder.await_peers(1)
        follower.await_peers(1)
        if connects == "req":
            passes(follower, holder, range(1))
        if connects == "sub":
            # Its subscription may still be on the way.
            while follower.ask("receive 1 100") != f"ok {number}":
                holder.send(range(number, number + 1))
        else:
            passes(holder, follower, range(number, number + 1))
        holder.stop()
        follower.await_peers(0)


def test_a_name_can_be_dropped(site: Site, transport: str) -> None:
    sender, receiver = site.node("push").connect("store"), site.node("pull").bind("store")
    passes(sender, receiver)
    assert (receiver.ask("drop name://store"), site.entries()) == ("ok", {})
    sender.await_peers(0)
    successor = site.node("pull").bind("store")
    passes(sender, successor)
    assert sender.ask("drop name://store") == "ok"
    successor.await_peers(0)


def test_names_stay_names(site: Site, store: str) -> None:
    names = [
        "../../outside",
        "/",
        ".",
        "a/b",
        "a_b",
        "A_B",
        "q\"uo'te $(x) ;",
        "a,b=c",
        "100%2C",
        " \t\n\x1b[2J",
        "é" * 512,
    ]
    receiver, sender = site.node("pull"), site.node("push")
    for name in names:
        receiver.bind(quote(name))
        sender.connect(quote(name))
    receiver.await_peers(len(names))
    assert set(site.entries()) == set(names)
    assert set(site.entries("a/")) == {"a/b"}
    rows = site.admin("list").splitlines()[1:]
    assert len(rows) == len(names)
    assert all(row.isprintable() and row.split()[1] == "online" for row in rows)
    assert not list(Path("..").rglob("outside*"))
    assert "1 to 1024 bytes" in sender.ask(f"attach +name://{'x' * 1025}")
    assert "write % as %25" in sender.ask("attach +name://%ff")


def test_one_thread_serves_all_names_and_only_while_they_are_used(site: Site, store: str) -> None:
    node = site.node("pull")

    def threads() -> int:
        names = Path(f"/proc/{node.process.pid}/task").glob("*/comm")
        return sum(path.read_text() == "fmq-directory\n" for path in names)

    assert (node.ask("attach @tcp://127.0.0.1:5001"), threads()) == ("ok", 0)
    for number in range(20):
        node.bind(f"own/{number}").connect(f"other/{number}")
    assert threads() == 1
    connections = Path("/proc/net/tcp").read_text().count(f" {socket.inet_aton(OWN_IP)[::-1].hex().upper()}:094B 01 ")
    # One for the watch, one for requests, and the one from etcd's gateway to etcd.
    assert connections <= 3
    assert node.ask("close") == "ok"
    eventually(lambda: len(list(Path(f"/proc/{node.process.pid}/task").iterdir())) <= 3)
    assert site.entries() == {}


def test_unchanged_devices_meet_by_name(programs: Programs, store: str, transport: str) -> None:
    flags = ["--transport", transport, "--control", "static", "--max-iterations", "200", "--shm-segment-size", "8MiB"]
    channel = "name=data,address=name://daq/store,"
    sink = programs.start("fairmq-sink", *flags, "--id", "sink", "--channel-config", f"{channel}type=pull,method=bind")
    connected = f"{channel}type=push,method=connect,linger=-1"
    programs.run("fairmq-bsampler", *flags, "--id", "source", "--msg-size", "100", "--channel-config", connected)
    assert "Received 200 messages" in sink.wait().output
