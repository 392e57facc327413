"""The connections to a relay's service."""

import contextlib
import select
import signal
import socket
import struct
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import zmq
from greeting import POSITION, caller_of, greet

import fmq
from fmq_testing import BUILD, LONG, Programs, eventually
from trees import Tree, channel_of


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
