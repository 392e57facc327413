"""The form of messages, other clients, errors and secrets."""

import hashlib
import re
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from brokers import PASSWORD, Broker, running
from ends import Ends, await_all, bodies, received, texts

from fmq_testing import LONG, Programs, eventually, write

# The start of a broker has its own limit.
pytestmark = pytest.mark.timeout(300, func_only=True)

SIZE_LIMIT = 1_000_000
TLS_PORT = 5771
PEER_PORT = 5772
PICKY_PORT = 5773
PEER = "/usr/bin/python3", "-I", Path(__file__).with_name("odd_broker.py")
LOGIN = {"FMQ_AMQP_PASSWORD": PASSWORD}


@pytest.fixture(scope="module")
def keys(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Two authorities. The first has signed for localhost and for a client."""
    folder = tmp_path_factory.mktemp("keys")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost"
    for name, more in (("ca", ""), ("other", ""), ("broker", signed), ("client", signed)):
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
        command += f" -keyout {name}.key -out {name}.pem {more}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def broker(keys: Path) -> Iterator[Broker]:
    settings = f"""
max_message_size = {SIZE_LIMIT}
listeners.ssl.1 = 127.0.0.1:{TLS_PORT}
ssl_options.cacertfile = {keys}/ca.pem
ssl_options.certfile = {keys}/broker.pem
ssl_options.keyfile = {keys}/broker.key
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
"""
    with running(1, settings) as (started,):
        yield started


@pytest.fixture
def ends(programs: Programs) -> Ends:
    return Ends(programs)


def tls_url(keys: Path, queue: str, host: str = "localhost", authority: str | None = "ca") -> str:
    url = f"amqps://alice@{host}:{TLS_PORT}/{queue}?cert-file={keys}/client.pem&key-file={keys}/client.key"
    return url + (f"&ca-file={keys}/{authority}.pem" if authority else "")


def set_aside(programs: Programs, device: str) -> int:
    return programs.run("fmq", "inspect", "--list", f"fmq-aside/{device}").stdout.count("\n")


def test_parts_survive_two_brokers(programs: Programs, broker: Broker, transport: str) -> None:
    ends, first, second = Ends(programs, transport), broker.url(broker.create()), broker.url(broker.create())
    sent = ["", "|", "one", "head||tail|", "#900000", "#300000||#1|#300000"]
    for source, destination in (("in", first), (first, second), (second, "out")):
        ends.waypoint(source, destination)
    ends.producer("in", sent).wait()
    assert bodies(ends.consumer("out", "--count", len(sent)).wait()) == sent


def test_proton_reads_what_a_device_sent(ends: Ends, broker: Broker) -> None:
    queue = broker.create()
    ends.waypoint("in", broker.url(queue))
    ends.producer("in", ["plain", "a||c"]).wait()
    single, multiple = broker.proton("receive", queue, 2)
    assert (single["body"], single["inferred"], single["durable"]) == (b"plain", True, True)
    assert multiple["body"] == [b"a", b"", b"c"]
    assert re.fullmatch(r"[0-9a-f]{16}:\d+:0", single["id"]) and multiple["id"] == single["id"][:-1] + "1"


def test_a_device_reads_what_proton_sent(ends: Ends, broker: Broker) -> None:
    queue = broker.create()
    cases = [
        ({"body": b"data", "inferred": True, "id": "job-7"}, "data"),
        ({"body": b"value"}, "value"),
        ({"body": "text " * 100_000}, "text " * 40),
        ({"body": [b"a", b"", "c"], "inferred": True}, "a||c"),
        ({"body": True}, "A"),
        ({"body": b"twin"}, "twin"),
        ({"body": b"twin"}, "twin"),
    ]
    broker.proton("send", queue, [fields for fields, _ in cases])
    ends.waypoint(broker.url(queue), "out")
    ids, got = zip(*received(ends.consumer("out", "--count", len(cases)).wait()), strict=True)
    assert list(got) == [body for _, body in cases]
    assert ids[0] == "{:016x}:{}:{}".format(*struct.unpack("<3Q", hashlib.sha256(b"job-7").digest()[:24]))
    assert len(set(ids)) == len(cases)


def test_a_foreign_message_passes_between_brokers_unchanged_but_durable(ends: Ends, broker: Broker) -> None:
    first, second = broker.create(), broker.create()
    fields = {"body": {"run": 7, "files": ["a", "b"]}, "id": "job-8", "properties": {"site": "north"}}
    broker.proton("send", first, [{**fields, "durable": False}])
    ends.waypoint(broker.url(first), broker.url(second))
    assert broker.proton("receive", second, 1) == [{**fields, "durable": True, "inferred": False}]


def test_a_missing_queue_is_named_and_waited_for(ends: Ends, broker: Broker) -> None:
    url = broker.url("absent")
    waypoints = ends.waypoint("in", url), ends.waypoint(url, "out")
    ends.producer("in", texts(5))
    consumer = ends.consumer("out")
    for waypoint in waypoints:
        waypoint.expect(f"{url}: the broker says amqp:not-found no queue 'absent'.*create the queue")
    broker.create("absent")
    await_all(texts(5), consumer)

    broker.delete("absent")
    for waypoint in waypoints:
        waypoint.expect(f"{url}: the broker says amqp:resource-deleted")


def test_a_message_over_the_limit_is_set_aside(programs: Programs, broker: Broker, transport: str) -> None:
    ends, queue = Ends(programs, transport), broker.create()
    waypoint = ends.waypoint("in", broker.url(queue), name="first")
    ends.producer("in", ["before", f"#{SIZE_LIMIT}", "after"]).wait()
    waypoint.expect(f"{broker.url(queue)}: \\d+ bytes are over the broker's limit of {SIZE_LIMIT}.* set aside")
    assert [it["body"] for it in broker.proton("receive", queue, 2)] == [b"before", b"after"]
    assert set_aside(programs, "first") == ends.figure("first", "set_aside_total") == 1


def test_a_message_that_cannot_be_set_aside_stays_with_its_producer(ends: Ends, broker: Broker) -> None:
    obstacle = write("fmq-aside", "a file")
    waypoint = ends.waypoint("in", broker.url(broker.create()), name="first")
    producer = ends.producer("in", [f"#{SIZE_LIMIT}"])
    waypoint.expect("cannot go to --aside-dir")
    assert producer.is_running
    obstacle.unlink()
    producer.wait()
    assert set_aside(ends.programs, "first") == 1


def test_a_message_too_large_for_the_segment_is_set_aside(ends: Ends, broker: Broker) -> None:
    """The third fits only until the sizes of its parts are rounded up."""
    queue = broker.create()
    parts = [b"x" * 900_000], [b"x" * 200_000] * 4, [b"x" * 174_762] * 3, [b"after"]
    broker.proton("send", queue, [{"body": body, "inferred": True} for body in parts])
    waypoint = ends.waypoint(broker.url(queue), "out", "--shm-segment-size", "512KiB", name="last")
    waypoint.expect("connected")
    assert bodies(ends.consumer("out", "--count", 1).wait()) == ["after"]
    assert "raise --shm-segment-size" in waypoint.output and set_aside(ends.programs, "last") == 3


def test_a_full_queue_slows_the_producer_and_loses_nothing(ends: Ends, broker: Broker) -> None:
    url, sent = broker.url(limited_queue(broker, max_length=50)), texts(300)
    waypoint, producer = ends.waypoint("in", url), ends.producer("in", sent)
    waypoint.expect(f"{url}: the broker rejects a message, as when its queue is full")
    assert producer.is_running
    ends.waypoint(url, "out")
    assert sorted(bodies(ends.consumer("out", "--count", len(sent)).wait())) == sorted(sent)
    assert "set aside" not in waypoint.output


def limited_queue(broker: Broker, **limits: int) -> str:
    return broker.create(None, queue_type="classic", overflow="reject-publish", **limits)


def test_a_queue_that_is_full_at_the_end_of_a_stream_costs_no_message(ends: Ends, broker: Broker) -> None:
    """The second message is refused for its bytes. The third passes, and takes the last place."""
    url, sent = broker.url(limited_queue(broker, max_length=2, max_length_bytes=1500)), ["#900", "#800", "last"]
    waypoint, producer = ends.waypoint("in", url), ends.producer("in", sent)
    waypoint.expect("wait for room")
    ends.waypoint(url, "out")
    assert sorted(bodies(ends.consumer("out", "--count", len(sent)).wait())) == sorted(sent)
    producer.wait()
    assert "set aside" not in waypoint.output


def test_a_queue_with_room_only_for_small_messages_costs_no_large_one(ends: Ends, broker: Broker) -> None:
    """The cases run side by side, since each takes seconds. Behind an exchange, a queue cannot be asked its depth."""
    sent, runs = ["small", "#600", "tiny", *["#700"] * 10, *texts(5)], []
    for name in ("queue", "exchange"):
        queue = limited_queue(broker, max_length_bytes=1000)
        url = broker.url(queue if name == "queue" else f"exchanges/amq.direct/{broker.bind(queue)}", "alice")
        runs.append((name, queue, ends.waypoint(name, url, "--window", 4, env=LOGIN), ends.producer(name, sent)))
    for name, queue, waypoint, producer in runs:
        waypoint.expect(r"holds \d+ messages.* wait for room" if name == "queue" else r"no other message of 7\d\d")
        assert producer.is_running
        ends.waypoint(broker.url(queue), f"out-{name}")
    consumers = [ends.consumer(f"out-{name}", "--count", len(sent)) for name, *_ in runs]
    for (*_, waypoint, producer), consumer in zip(runs, consumers, strict=True):
        assert sorted(bodies(consumer.wait())) == sorted(sent)
        producer.wait()
        assert "set aside" not in waypoint.output


def test_messages_that_an_empty_queue_rejects_are_set_aside(ends: Ends, broker: Broker) -> None:
    """The cases run side by side, since each takes seconds. Ten bad messages are more than a window."""
    bad, good = ["#2000"] * 10, texts(5)
    cases = {"one": [*good[:1], *bad[:1], *good[1:]], "first": bad + good, "last": good + bad, "moved": bad + good}
    urls = {name: broker.url(limited_queue(broker, max_length_bytes=1000)) for name in cases}
    waypoints, consumers, earlier = {}, {}, broker.url(broker.create())
    ends.waypoint("moved", earlier)
    for name, sent in cases.items():
        source = earlier if name == "moved" else name
        waypoints[name] = ends.waypoint(source, urls[name], "--window", 8, name=name)
        ends.waypoint(urls[name], f"out-{name}")
        consumers[name] = ends.consumer(f"out-{name}")
        ends.producer(name, sent)
    for name, sent in cases.items():
        ends.await_figure(name, "settled_total", len(sent))
        waypoints[name].expect(f"{urls[name]}: the broker rejects a message.* set aside")
        assert set_aside(ends.programs, name) == len(sent) - len(good)
        await_all(good, consumers[name])
        assert set(bodies(consumers[name])) == set(good)


def test_a_message_that_is_rejected_while_larger_ones_pass_is_set_aside(ends: Ends) -> None:
    ends.programs.start(*PEER, PICKY_PORT, "picky")
    waypoint = ends.waypoint("in", f"amqp://127.0.0.1:{PICKY_PORT}?address=orders", name="first")
    ends.producer("in", ["before", "bad", "a", "after"]).wait(timeout=2 * LONG)
    waypoint.expect("the broker rejects a message.* set aside")
    assert set_aside(ends.programs, "first") == 1


def test_messages_around_the_size_of_a_frame_pass(ends: Ends, broker: Broker) -> None:
    """RabbitMQ's frames hold 128 KiB. Only a message that fits in one goes round the client crate."""
    url, sent = broker.url(broker.create()), [f"#{size}" for size in range(130_800, 131_100, 6)]
    waypoint = ends.waypoint("in", url)
    ends.waypoint(url, "out")
    ends.producer("in", sent).wait()
    assert bodies(ends.consumer("out", "--count", len(sent)).wait()) == sent
    assert "[ERROR]" not in waypoint.output


def test_a_message_that_makes_the_broker_hang_up_is_set_aside(ends: Ends, broker: Broker) -> None:
    """RabbitMQ ends the session of a client that sends another user's name."""
    first, second = broker.create(), broker.create()
    broker.proton("send", first, [{"body": "before"}, {"body": "signed", "user_id": b"guest"}, {"body": "after"}])
    mover = ends.waypoint(broker.url(first), broker.url(second, "bob"), name="mover", env=LOGIN)
    mover.expect(f"{broker.url(second)}: the broker says amqp:unauthorized-access.* set aside")
    ends.waypoint(broker.url(second), "out")
    await_all(["before", "after"], ends.consumer("out"))
    assert set_aside(ends.programs, "mover") == 1


def test_reconnection_backs_off(ends: Ends) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        ends.waypoint("in", f"amqp://127.0.0.1:{server.getsockname()[1]}/queue")
        times = []
        for _ in range(6):
            with server.accept()[0]:
                times.append(time.monotonic())
    # The pauses are at least three quarters of 0.1 + 0.2 + 0.4 + 0.8 + 1.6 seconds.
    assert times[-1] - times[0] > 2


def test_tls_and_a_password_carry_messages_and_show_nowhere(ends: Ends, broker: Broker, keys: Path) -> None:
    queue, filed = broker.create(), write("password", f"{PASSWORD}\n")
    first = ends.waypoint("in", tls_url(keys, queue), "--severity", "trace", name="first", env=LOGIN)
    trusting = {"SSL_CERT_FILE": f"{keys}/ca.pem"}
    url = f"{tls_url(keys, queue, authority=None)}&password-file={filed}"
    last = ends.waypoint(url, "out", "--severity", "trace", env=trusting)
    ends.producer("in", [*texts(100), "#500000"]).wait()
    assert bodies(ends.consumer("out", "--count", 101).wait()) == [*texts(100), "#500000"]

    ends.programs.run("fmq", "ctl", "-d", "first", "set", f"to=tcp://alice:{PASSWORD}@127.0.0.1/other")
    first.expect("must not hold a password")
    ends.programs.run("fmq", "ctl", "-d", "first", "state", "READY")
    refused = ends.programs.run("fmq", "ctl", "set", f"to=amqp://alice:{PASSWORD}@127.0.0.1/other", status=2)
    assert "must not hold a password" in refused.output and "s3cret" not in refused.output
    views = [["status"], ["status", "--json"], ["ctl", "get"]]
    shown = [ends.programs.run("fmq", *words).output for words in views] + [first.output, last.output]
    shown += [Path(f"/proc/{it.pid}/cmdline").read_text() for it in (first, last)]
    assert queue in shown[2] and not any("s3cret" in text for text in shown)


@pytest.mark.parametrize(
    ("host", "authority", "cause"),
    [("localhost", "other", "UnknownIssuer"), ("localhost", None, "UnknownIssuer"), ("127.0.0.1", "ca", "not valid")],
)
def test_tls_verifies_the_broker(
    ends: Ends, broker: Broker, keys: Path, host: str, authority: str | None, cause: str
) -> None:
    waypoint = ends.waypoint("in", tls_url(keys, "queue", host, authority), env=LOGIN)
    waypoint.expect(f"amqps://{host}:{TLS_PORT}/queue: TLS failed: .*{cause}.*ca-file")


def test_a_wrong_password_is_named_and_a_new_one_is_taken_up(ends: Ends, broker: Broker) -> None:
    queue, filed = broker.create(), write("password", "not-the-one")
    waypoint = ends.waypoint("in", f"{broker.url(queue, 'alice')}?password-file={filed}")
    producer = ends.producer("in", texts(3))
    waypoint.expect(f"{broker.url(queue)}: the user or the password is wrong")
    filed.write_text(PASSWORD)
    producer.wait()
    assert broker.depth(queue) == 3 and "not-the-one" not in waypoint.output


@pytest.mark.parametrize(
    ("url", "status", "cause"),
    [
        (f"amqps://alice:{PASSWORD}@host/queue", 2, "must not hold a password"),
        ("amqps://alice@host/queue", 1, "amqps://host:5671/queue: there is no password"),
        (f"amqps://alice@host/queue?password-file={PASSWORD.replace('@', '')}", 1, "cannot read the password-file"),
        ("amqp://alice@host/queue", 1, "unencrypted"),
        ("amqps://host", 1, "names no queue"),
    ],
)
def test_a_wrong_url_ends_the_device_before_it_connects(ends: Ends, url: str, status: int, cause: str) -> None:
    output = ends.waypoint("in", url, "--severity", "info").wait(status).output
    assert cause in output and "s3cret" not in output


def test_an_output_that_would_drop_messages_is_refused(ends: Ends) -> None:
    channel = "name=data-out,type=pub,method=bind,address=ipc://@out"
    waypoint = ends.device("fmq", "waypoint", "--from", "amqp://127.0.0.1:1/queue", channels=[channel])
    assert "data-out[0] must have the type push" in waypoint.wait(1).output
    assert "--distribution" in ends.programs.run("fmq", "waypoint", "--help").stdout


def test_dead_lettered_messages_and_nested_properties_pass(ends: Ends, broker: Broker) -> None:
    first, second = broker.create(), broker.create()
    expiring = broker.create(message_ttl=0, dead_letter_exchange="", dead_letter_routing_key=first)
    broker.fill(expiring, ["dead"] * 2)
    eventually(lambda: broker.depth(first) == 2)
    broker.proton("send", first, [{"body": "nested", "properties": {"runs": [1, 2]}}] * 2)
    ends.waypoint(broker.url(first), broker.url(second))
    assert broker.proton("receive_deaths", second) == ["expired"]
    ends.waypoint(broker.url(second), "out")
    assert bodies(ends.consumer("out", "--count", 3).wait()) == ["dead", "nested", "nested"]


def test_a_damaged_message_is_set_aside(ends: Ends, broker: Broker) -> None:
    queue, sequence_of_a_cut_binary = broker.create(), b"\x00\x53\x76\xc0\x04\x01\xa0\x09x"
    broker.proton("send_encoded", queue, sequence_of_a_cut_binary, 1)
    broker.fill(queue, ["after"])
    waypoint = ends.waypoint(broker.url(queue), "out", name="last")
    assert bodies(ends.consumer("out", "--count", 1).wait()) == ["after"]
    waypoint.expect(f"{broker.url(queue)}: a message is not in AMQP's form.* set aside")
    assert set_aside(ends.programs, "last") == ends.figure("last", "undecoded_total") == 1
    waypoint.signal(signal.SIGTERM)
    waypoint.wait()
    assert broker.depth(queue) == 0


def test_a_queue_cannot_feed_itself_under_another_user(ends: Ends) -> None:
    waypoint = ends.waypoint("amqp://alice@127.0.0.1:1/queue", "amqp://bob@127.0.0.1:1/queue", env=LOGIN)
    assert "would circle" in waypoint.wait(1).output


def test_a_detach_during_a_second_try_is_noticed(ends: Ends) -> None:
    ends.programs.start(*PEER, PEER_PORT, "detaching")
    waypoint = ends.waypoint("in", f"amqp://127.0.0.1:{PEER_PORT}/queue")
    ends.producer("in", ["only"]).wait()
    waypoint.expect("(?s)gives a message back.*the link failed")
