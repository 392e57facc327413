"""Credit and settlement: who has a message at each moment, and what a kill or a stop leaves."""

import signal
import struct
import time
from collections.abc import Iterator

import pytest
from brokers import Broker, running
from ends import Ends, await_all, bodies, received, texts

from fmq_testing import Programs, eventually

# The start of a broker has its own limit.
pytestmark = pytest.mark.timeout(300, func_only=True)

NOWHERE = "amqp://127.0.0.1:1/queue"


@pytest.fixture(scope="module")
def broker() -> Iterator[Broker]:
    with running(1) as (started,):
        yield started


@pytest.fixture
def ends(programs: Programs) -> Ends:
    return Ends(programs)


def test_nothing_is_taken_without_a_consumer(ends: Ends, broker: Broker) -> None:
    queue = broker.create()
    broker.fill(queue, texts(10, "early"))
    ends.waypoint(broker.url(queue), "out", name="last").expect("connected")
    assert (broker.depth(queue), ends.figure("last", "unsettled")) == (10, 0)

    ends.consumer("out", "--count", 10).wait()
    ends.await_figure("last", "settled_total", 10)
    broker.fill(queue, texts(10, "late"))
    eventually(lambda: broker.depth(queue) == 10 and ends.figure("last", "unsettled") == 0)
    assert sorted(bodies(ends.consumer("out", "--count", 10).wait())) == texts(10, "late")


def test_a_stalled_consumer_holds_a_window_and_its_death_loses_nothing(ends: Ends, broker: Broker) -> None:
    queue, sent = broker.create(), texts(1000)
    broker.fill(queue, sent[:300])
    ends.waypoint(broker.url(queue), "out", "--window", 50, name="last")
    first = ends.consumer("out")
    await_all(sent[:300], first)
    ends.await_figure("last", "settled_total", 300)
    first.signal(signal.SIGSTOP)
    broker.fill(queue, sent[300:])
    held = eventually(lambda: (count := 700 - broker.depth(queue)) == ends.figure("last", "unsettled") and count)
    assert held <= 50

    first.signal(signal.SIGKILL)
    eventually(lambda: broker.depth(queue) == 700)
    assert sorted(bodies(ends.consumer("out", "--count", 700).wait())) == sorted(sent[300:])


def test_a_consumer_that_is_stuck_with_most_of_the_window_holds_up_no_other(ends: Ends, broker: Broker) -> None:
    queue, sent = broker.create(), texts(100)
    ends.waypoint(broker.url(queue), "a b", "--window", 8, name="last")
    stuck = ends.consumer("a")
    broker.fill(queue, ["first"])
    await_all(["first"], stuck)
    stuck.signal(signal.SIGSTOP)
    # The window has yet to grow beyond these.
    broker.fill(queue, texts(5, "held") + sent)
    eventually(lambda: ends.figure("last", "unsettled") >= 4)
    await_all(sent, ends.consumer("b"))


def test_consumers_of_one_message_each_use_up_no_delivery_limit(ends: Ends, broker: Broker) -> None:
    queue, sent = broker.create(), texts(25)
    broker.fill(queue, sent)
    got = []
    for _ in sent:
        waypoint = ends.waypoint(broker.url(queue), "out")
        got += bodies(ends.consumer("out", "--count", 1).wait())
        waypoint.signal(signal.SIGTERM)
        waypoint.wait()
    assert sorted(got) == sorted(sent)


def test_a_killed_last_waypoint_repeats_with_the_same_ids(ends: Ends, broker: Broker) -> None:
    queue, sent = broker.create(), texts(100)
    broker.fill(queue, sent[:1])
    waypoint, consumer = ends.waypoint(broker.url(queue), "out", name="last"), ends.consumer("out")
    eventually(lambda: (ends.figure("last", "settled_total"), ends.figure("last", "unsettled")) == (1, 0))
    consumer.signal(signal.SIGSTOP)
    broker.fill(queue, sent[1:])
    eventually(lambda: ends.report("last")["channels"][0]["sent"]["messages"] > 1)
    waypoint.signal(signal.SIGKILL)
    waypoint.wait(-signal.SIGKILL)
    eventually(lambda: broker.depth(queue) == 99)

    consumer.signal(signal.SIGCONT)
    ends.waypoint(broker.url(queue), "out")
    await_all(sent, consumer)
    assert len(received(consumer)) > len(set(received(consumer))) == len(sent)


def test_a_blocked_broker_slows_the_producer_and_a_killed_first_waypoint_loses_nothing(
    ends: Ends, broker: Broker
) -> None:
    queue, sent = broker.create(), texts(3000)
    broker.control("set_vm_memory_high_watermark", "absolute", "1")
    try:
        waypoint = ends.waypoint("in", broker.url(queue), name="first")
        producer = ends.producer("in", sent)
        waypoint.expect(f"{broker.url(queue)}: the broker takes no messages")
        ends.await_figure("first", "unsettled", 512)
        assert "all is sent" not in producer.output
        waypoint.signal(signal.SIGKILL)
        waypoint.wait(-signal.SIGKILL)
    finally:
        broker.control("set_vm_memory_high_watermark", "0.6")
    ends.waypoint("in", broker.url(queue))
    producer.wait()
    assert broker.depth(queue) == len(sent)
    ends.waypoint(broker.url(queue), "out")
    assert bodies(ends.consumer("out", "--count", len(sent)).wait()) == sent


@pytest.mark.parametrize("sequence", ["off", "ids"])
def test_a_successor_gives_held_messages_the_same_ids(ends: Ends, broker: Broker, sequence: str) -> None:
    """One queue takes the messages, and another holds up their release."""
    taking, full = broker.create(), broker.create(queue_type="classic", max_length=0, overflow="reject-publish")
    sent = texts(20)
    ends.input_sequence = sequence
    waypoint = ends.waypoint("in", f"{broker.url(taking)} {broker.url(full)}", "--distribution", "multicast")
    producer = ends.producer("in", sent)
    eventually(lambda: broker.depth(taking) == 20)
    waypoint.signal(signal.SIGKILL)
    producer.expect("closing waits")

    ends.waypoint("in", broker.url(taking))
    producer.wait()
    ends.waypoint(broker.url(taking), "out")
    got = received(ends.consumer("out", "--count", 40).wait())
    assert got[:20] == got[20:] and [body for _, body in got[:20]] == sent


def test_a_producer_waits_for_a_waypoint_that_is_not_yet_running(ends: Ends, broker: Broker) -> None:
    queue, channel = broker.create(), "name=data-in,type=pull,method=bind,address=ipc://@in"
    flags = ["--id", "first", "--transport", "shmem", "--control", "none", "--channel-config", channel]
    ends.programs.start("fmq", "waypoint", "--to", broker.url(queue), *flags)
    eventually(lambda: ends.programs.run("fmq", "ctl", "state", "READY", status=None).popen.returncode == 0)
    producer = ends.producer("in", texts(5))
    producer.expect("closing waits")
    ends.programs.run("fmq", "ctl", "-d", "first", "state", "RUNNING")
    producer.wait()
    assert broker.depth(queue) == 5


def test_stop_and_run_neither_lose_nor_repeat(programs: Programs, broker: Broker, transport: str) -> None:
    ends, url, sent = Ends(programs, transport), broker.url(broker.create()), texts(1500)
    ends.waypoint("in", url, name="first")
    ends.waypoint(url, "out", name="last")
    consumer = ends.consumer("out")
    ends.producer("in", sent, "--rate", 1000)
    await_all(sent[:100], consumer)
    longest = 0.0
    for state in ("READY", "RUNNING") * 2:
        began = time.monotonic()
        programs.run("fmq", "ctl", "--device", "first", "--device", "last", "state", state)
        longest = max(longest, time.monotonic() - began)
    await_all(sent, consumer)
    # A STOP waits two seconds for the broker, and what has not arrived by then comes again.
    assert sorted(bodies(consumer) if longest < 2 else set(bodies(consumer))) == sorted(sent)


def test_credit_that_is_withdrawn_in_full_flow_repeats_nothing(ends: Ends, broker: Broker) -> None:
    url, sent = broker.url(broker.create()), texts(1500)
    ends.waypoint("in", url)
    waypoint = ends.waypoint(url, "a b", "--distribution", "multicast")
    steady, early = ends.consumer("a"), ends.consumer("b", "--count", 600)
    ends.producer("in", sent, "--rate", 1000).wait()
    early.wait()
    late = ends.consumer("b")
    await_all(sent, steady)
    await_all(sent, early, late)
    assert sorted(bodies(steady)) == sorted(bodies(early, late)) == sorted(sent)
    assert "[ERROR]" not in waypoint.output


def test_what_no_broker_took_is_set_aside_at_the_end(programs: Programs, broker: Broker, transport: str) -> None:
    ends, sent = Ends(programs, transport), texts(50)
    waypoint = ends.waypoint("in", NOWHERE, name="first")
    producer = ends.producer("in", sent)
    if transport == "shmem":
        producer.expect("closing waits")
        producer.signal(signal.SIGTERM)
    producer.wait()
    eventually(lambda: (it := ends.report("first"))["state"] == "RUNNING" and it["channels"][0]["peers"] == 0)
    waypoint.signal(signal.SIGTERM)
    assert "50 messages is set aside" in waypoint.wait().output

    url = broker.url(broker.create())
    ends.waypoint("in", url)
    ends.waypoint(url, "out")
    channel = "name=data,type=push,method=connect,address=ipc://@in"
    ends.device("fmq", "replay", "--recording", "fmq-aside/first", channels=[channel]).wait()
    assert bodies(ends.consumer("out", "--count", 50).wait()) == sent


def test_a_message_of_too_many_parts_is_set_aside(ends: Ends, broker: Broker) -> None:
    queue, count = broker.create(), 65_536
    nulls = b"\x00\x53\x76\xd0" + struct.pack(">II", count + 4, count) + b"\x40" * count
    broker.proton("send_encoded", queue, nulls, 17)
    broker.fill(queue, ["after"])
    waypoint = ends.waypoint(broker.url(queue), "out")
    assert bodies(ends.consumer("out", "--count", 1).wait()) == ["after"]
    waypoint.expect(f"{17 * count} parts.* set aside")


def test_renewed_connections_neither_lose_nor_repeat(ends: Ends, broker: Broker) -> None:
    queue, sent = broker.create(), [f"#{100_000 + number}" for number in range(40)]
    waypoint = ends.waypoint("in", broker.url(queue), "--renew-after", 1)
    ends.producer("in", sent).wait()
    assert (broker.depth(queue), waypoint.output.count(": connected")) == (len(sent), 4)
    assert "trying again" not in waypoint.output
    ends.waypoint(broker.url(queue), "out")
    assert bodies(ends.consumer("out", "--count", len(sent)).wait()) == sent
