"""The three ways to use brokers, with waypoints that are started by hand."""

import signal
from collections.abc import Iterator

import pytest
from brokers import Broker, feed, running
from ends import Ends, await_all, bodies, received, texts

from fmq_testing import Programs, eventually

# The start of a broker has its own limit.
pytestmark = pytest.mark.timeout(300, func_only=True)


@pytest.fixture(scope="module")
def brokers() -> Iterator[list[Broker]]:
    with running(3) as started:
        yield started


@pytest.fixture
def shards(brokers: list[Broker]) -> tuple[list[Broker], str]:
    """The brokers, and a queue that each of them has."""
    for broker in brokers:
        broker.start()
    queue = brokers[0].create()
    for broker in brokers[1:]:
        broker.create(queue)
    return brokers, queue


def urls(brokers: list[Broker], queue: str) -> str:
    return " ".join(broker.url(queue) for broker in brokers)


def test_messages_outlive_every_process(programs: Programs, brokers: list[Broker], transport: str) -> None:
    ends, queue, sent = Ends(programs, transport), brokers[0].create(), texts(1000)
    first = ends.waypoint("in", brokers[0].url(queue))
    ends.producer("in", sent).wait()
    eventually(lambda: brokers[0].depth(queue) == len(sent))
    first.signal(signal.SIGTERM)
    first.wait()

    ends.waypoint(brokers[0].url(queue), "out")
    consumer = ends.consumer("out", "--count", len(sent)).wait()
    assert bodies(consumer) == sent
    assert len({id for id, _ in received(consumer)} - {"-"}) == len(sent)


def test_a_consumer_waits_for_a_late_producer(programs: Programs, brokers: list[Broker]) -> None:
    ends, url = Ends(programs), brokers[0].url(brokers[0].create(queue_type="classic"))
    ends.waypoint(url, "out").expect("connected")
    consumer = ends.consumer("out", "--count", 20)
    ends.waypoint("in", url)
    for label in ("first", "second"):
        ends.producer("in", texts(10, label)).wait()
    assert bodies(consumer.wait()) == texts(10, "first") + texts(10, "second")


def test_one_consumer_reads_shards_and_gains_one(programs: Programs, shards: tuple[list[Broker], str]) -> None:
    ends, (brokers, queue) = Ends(programs), shards
    held = [texts(100, f"shard {number}") for number in range(3)]
    for broker, messages in zip(brokers, held, strict=True):
        broker.fill(queue, messages)
    waypoint = ends.waypoint(urls(brokers[:2], queue), "out", name="last")
    consumer = ends.consumer("out")
    await_all(held[0] + held[1], consumer)
    assert brokers[2].depth(queue) == 100

    programs.run("fmq", "ctl", "broker", "add", brokers[2].url(queue))
    await_all(held[2], consumer)
    assert sorted(bodies(consumer)) == sorted(held[0] + held[1] + held[2])

    ends.await_figure("last", "settled_total", 300)
    programs.run("fmq", "ctl", "broker", "remove", brokers[0].url(queue))
    waypoint.expect("no longer listed")
    for broker in brokers[:2]:
        broker.fill(queue, [f"late at {broker.port}"])
    await_all([f"late at {brokers[1].port}"], consumer)
    eventually(lambda: brokers[0].depth(queue) == 1)


def test_a_producer_fills_the_shards_that_are_up(programs: Programs, shards: tuple[list[Broker], str]) -> None:
    ends, (brokers, queue) = Ends(programs), shards
    waypoint = ends.waypoint("in", f"{urls(brokers, queue)} amqp://127.0.0.1:1/{queue}")
    waypoint.expect(r"(?s)(: connected.*){3}")
    ends.producer("in", texts(900)).wait()
    depths = [broker.depth(queue) for broker in brokers]
    assert sum(depths) == 900 and min(depths) > 0


@pytest.mark.parametrize("layout", ["a waypoint each", "a sub-channel each", "one channel"])
def test_balanced_consumers_share(programs: Programs, shards: tuple[list[Broker], str], layout: str) -> None:
    ends, (brokers, queue) = Ends(programs), shards
    places = ["a", "a"] if layout == "one channel" else ["a", "b"]
    for group in places if layout == "a waypoint each" else [" ".join(dict.fromkeys(places))]:
        ends.waypoint(urls(brokers, queue), group)
    consumers = [ends.consumer(place, "--pause-ms", 5) for place in places]
    sent = feed(brokers, queue, lambda: all(bodies(consumer) for consumer in consumers))
    await_all(sent, *consumers)
    assert sorted(bodies(*consumers)) == sorted(sent)
    assert not any("gap" in consumer.output for consumer in consumers)


def test_multicast_consumers_each_get_all(programs: Programs, shards: tuple[list[Broker], str]) -> None:
    ends, (brokers, queue), sent = Ends(programs), shards, texts(600)
    for number, broker in enumerate(brokers):
        broker.fill(queue, sent[number::3])
    ends.waypoint(urls(brokers, queue), "a b", "--distribution", "multicast").expect(r"(?s)(: connected.*){3}")
    steady = ends.consumer("a")
    steady.expect("running")
    assert [broker.depth(queue) for broker in brokers] == [200] * 3

    shifts = [ends.consumer("b", "--count", count).wait() for count in (250, 350)]
    await_all(sent, steady)
    assert sorted(bodies(steady)) == sorted(sent)
    assert sorted(received(shifts[0]) + received(shifts[1])) == sorted(received(steady))


def test_producers_carry_on_while_the_global_broker_is_down(
    programs: Programs, shards: tuple[list[Broker], str]
) -> None:
    ends, ([*sites, centre], queue) = Ends(programs), shards
    centre.save_queue_names()
    for number, site in enumerate(sites):
        ends.waypoint(f"site{number}", site.url(queue))
    movers = [ends.waypoint(site.url(queue), centre.url(queue), name=f"mover{site.port}") for site in sites]
    ends.waypoint(centre.url(queue), "out")
    consumer = ends.consumer("out")

    def produce(label: str) -> list[str]:
        batches = [texts(500, f"{label} at {number}") for number in range(2)]
        for number, batch in enumerate(batches):
            ends.producer(f"site{number}", batch).wait()
        return batches[0] + batches[1]

    await_all(produce("before"), consumer)
    for site in sites:
        ends.await_figure(f"mover{site.port}", "settled_total", 500)
    centre.kill()
    for mover in movers:
        mover.expect(f"{centre.url(queue)}: cannot connect: Connection refused")
    backlog = produce("meanwhile")
    eventually(lambda: [site.depth(queue) for site in sites] == [500, 500])

    centre.start()
    await_all(backlog, consumer)
    assert len(set(received(consumer))) == 2000
