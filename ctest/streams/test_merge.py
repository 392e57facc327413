"""Sequencing and replay merge with unchanged programs, and with plain ZeroMQ sockets."""

import shutil
import signal
import struct
import threading
import time
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

import pytest
import zmq

import fmq
from fmq_testing import LONG, PROJECT, Process, Programs, eventually

FRAME = struct.Struct("<4sBBxxQQQ")


def device(programs: Programs, command: str, transport: str, *channels: str) -> Process:
    flags = f"{command} --transport {transport} --shm-segment-size 20000000 --control static --channel-config"
    return programs.start(*flags.split(), *channels)


@pytest.mark.parametrize("recording", ["tape", "ipc://served"])
def test_an_unchanged_sink_that_comes_late_gets_everything(programs: Programs, transport: str, recording: str) -> None:
    count, size = 3000, 4
    serve = "fmq record --id recorder --recording tape --serve ipc://served"
    device(programs, serve, transport, "name=data,type=pull,method=bind,address=ipc://in,sequence=on").expect("Serving")
    with fmq.Transport(transport) as own, own.channel("pub") as pub, own.channel("push") as push:
        for channel, address in ((pub, "@ipc://live"), (push, "+ipc://in")):
            channel.set("sequence", "keep")
            channel.attach(address)

        def publish(numbers: range) -> None:
            for number in numbers:
                message = own.message(number.to_bytes(size))
                message.position = fmq.Position(1, 2, number)
                pub.send(message.share())
                push.send(message, LONG)

        publish(range(count - 100))
        live = f"name=data,type=sub,method=connect,address=ipc://live,recording={recording},replayFrom=start"
        sink = device(
            programs, f"fairmq-sink --id sink --out-filename out --max-iterations {count - 1}", transport, live
        )
        sink.expect("has joined the live stream")
        assert "merges" in programs.run("fmq", "status").stdout
        publish(range(count - 100, count))
        assert "ERROR" not in sink.wait().output
    assert Path("out").read_bytes() == b"".join(number.to_bytes(size) for number in range(count))


def test_the_example_misses_nothing_and_its_second_run_has_the_first(programs: Programs, transport: str) -> None:
    shutil.copy(PROJECT / "examples-c/replay-merge/topology.toml", ".")
    for runs in (1, 2):
        assert "ERROR" not in programs.run("fmq", "run", "topology.toml", "--transport", transport).output
        assert Path("sink.dat").stat().st_size == runs * 20_000 * 100


def test_check_refuses_a_sequenced_push_with_two_workers(programs: Programs) -> None:
    text = (PROJECT / "examples-c/replay-merge/topology.toml").read_text()
    Path("shared.toml").write_text(text.replace("[device.multiplier]", "[device.multiplier]\ncount = 2"))
    refusal = programs.run("fmq", "check", "shared.toml", status=2).output
    assert "sampler.data: a sequenced push has one receiver" in refusal


@pytest.fixture
def context() -> Iterator[zmq.Context[zmq.Socket[bytes]]]:
    context = zmq.Context()
    yield context
    context.destroy(linger=0)


def test_a_plain_socket_gets_the_frame_only_if_it_is_trusted(
    programs: Programs, context: zmq.Context[zmq.Socket[bytes]]
) -> None:
    pull = context.socket(zmq.PULL)
    pull.bind("ipc://plain")
    sampler = "fairmq-bsampler --id adc --msg-size 3 --max-iterations 1"
    channel = "name=data,type=push,method=connect,address=ipc://plain,sequence=on"
    device(programs, sampler, "zeromq", channel).expect("it is not sequenced, and this end is")
    assert not pull.poll(100)
    device(programs, sampler, "zeromq", f"{channel},trustPeers=true,linger={LONG * 1000}")
    for number in range(2):
        assert pull.poll(LONG * 1000)
        frame, part = pull.recv_multipart()
        magic, version, kind, stream, _, found = FRAME.unpack(frame)
        assert (magic, version, kind, found, len(part)) == (b"FMQS", 1, 0, number, 3)
        assert stream.to_bytes(8, "little") == sha256(b"adc.data[0]").digest()[:8]


def test_a_message_without_the_frame_is_dropped_whole(
    programs: Programs, context: zmq.Context[zmq.Socket[bytes]]
) -> None:
    channel = "name=data,type=pull,method=bind,address=ipc://plain,sequence=on,trustPeers=true"
    sink = device(programs, "fairmq-sink --id sink --out-filename out --max-iterations 1", "zeromq", channel)
    push = context.socket(zmq.PUSH)
    push.connect("ipc://plain")
    good = [FRAME.pack(b"FMQS", 1, 0, 5, 6, number) for number in range(2)]
    for parts in ([b"bare"], [b"", good[0], b"x"], [FRAME.pack(b"FMQS", 2, 0, 5, 6, 0), b"x"], [good[0]]):
        push.send_multipart(parts)
    for frame in good:
        push.send_multipart([frame, b"ok"])
    assert "do not begin with the frame of a sequenced channel" in sink.wait().output
    assert Path("out").read_bytes() == b"okok"


def test_the_server_ignores_what_is_no_request(programs: Programs, context: zmq.Context[zmq.Socket[bytes]]) -> None:
    serve = "fmq record --id recorder --recording tape --serve ipc://served"
    recorder = device(programs, serve, "zeromq", "name=data,type=pull,method=bind,address=ipc://in")
    dealer = context.socket(zmq.DEALER)
    dealer.connect("ipc://served")
    for parts in ([b""], [b"FMQR\x01"], [b"a", b"b"], [b"FMQR\x01\x09" + bytes(34)], [b"FMQR\x01" + bytes(35)]):
        dealer.send_multipart(parts)
    assert eventually(lambda: dealer.poll(0))
    assert dealer.recv_multipart() == [b"FMQA\x01\x01" + bytes(10)]
    recorder.expect("ignoring what is no request")


def test_the_server_keeps_the_place_of_each_of_many_readers(
    programs: Programs, context: zmq.Context[zmq.Socket[bytes]]
) -> None:
    serve = "fmq record --id recorder --recording tape --serve ipc://served"
    device(programs, serve, "zeromq", "name=data,type=pull,method=bind,address=ipc://in").expect("Serving")
    push = context.socket(zmq.PUSH)
    push.connect("ipc://in")
    for _ in range(2):
        push.send(bytes(1 << 20))
    fmq.Recording("tape", 1).read(LONG)

    def ask(dealer: zmq.Socket[bytes]) -> int:
        """The number of the first message that a request for all streams brings."""
        dealer.send(b"FMQR\x01" + bytes(35))
        assert dealer.poll(LONG * 1000)
        return int.from_bytes(dealer.recv()[32:40], "little")

    dealers = [context.socket(zmq.DEALER) for _ in range(130)]
    for dealer in dealers:
        dealer.connect("ipc://served")
    for number in range(2):
        assert [ask(dealer) for dealer in dealers] == [number] * len(dealers)


@pytest.mark.parametrize("is_closing", [False, True])
def test_each_of_more_streams_than_a_queue_holds_gets_its_mark(
    context: zmq.Context[zmq.Socket[bytes]], is_closing: bool
) -> None:
    """Neither the other marks nor a stalled subscriber are in its way."""
    streams = range(1, 301)
    stalled, healthy = context.socket(zmq.SUB), context.socket(zmq.SUB)
    stalled.rcvhwm = 1
    with fmq.Transport("zeromq") as own, own.channel("pub") as pub:
        properties = {"sequence": "keep", "trustPeers": "true", "sndBufSize": "40", "linger": str(int(LONG * 2000))}
        for key, value in (properties | {"heartbeatMs": "0" if is_closing else "auto"}).items():
            pub.set(key, value)
        pub.attach("@ipc://live")

        def publish(stream: int, size: int) -> None:
            message = own.message(bytes(size))
            message.position = fmq.Position(stream, 1, 0)
            pub.send(message)

        for stream in streams:
            publish(stream, 1)
        for sub in (stalled, healthy):
            sub.subscribe(b"")
            sub.connect("ipc://live")
            while not sub.poll(10):
                publish(streams[0], 1)
        for _ in range(10):
            publish(streams[0], 1 << 20)
        closing = threading.Thread(target=pub.close if is_closing else None)
        closing.start()
        unmarked, give_up = set(streams), time.monotonic() + LONG
        while unmarked and time.monotonic() < give_up and healthy.poll(LONG * 1000):
            _, _, is_mark, stream, _, _ = FRAME.unpack(healthy.recv_multipart()[0])
            if is_mark:
                unmarked.discard(stream)
        stalled.close()
        healthy.close()
        closing.join()
    assert not unmarked


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:*", "ipc://live"])
def test_a_publisher_that_closes_with_empty_queues_sends_its_last_mark(
    programs: Programs, context: zmq.Context[zmq.Socket[bytes]], address: str
) -> None:
    sub = context.socket(zmq.SUB)
    sub.subscribe(b"")
    sub.bind(address)
    channel = f"name=data,type=pub,method=connect,address={sub.getsockopt_string(zmq.LAST_ENDPOINT)},sequence=on"
    for _ in range(5):
        command = "fairmq-bsampler --id adc --msg-size 1 --msg-rate 20"
        sampler = device(programs, command, "zeromq", f"{channel},trustPeers=true,heartbeatMs=0,linger={LONG * 1000}")
        assert sub.poll(LONG * 1000)
        sampler.signal(signal.SIGTERM)
        while len(sub.recv_multipart()) > 1:
            assert sub.poll(LONG * 1000)
        assert "ERROR" not in sampler.wait(None).output
