"""`make waypoint-campaign`: messages cross two brokers, while each broker and each waypoint is killed twice."""

import os
import signal
from collections import Counter

import pytest
from brokers import running
from ends import Ends, received, texts

from fmq_testing import Programs, eventually

MESSAGES = int(os.environ.get("FMQ_MESSAGES", "100000"))
ROUNDS = 2
# Messages a second. Unpaced, the producer would be done before the first kills.
RATE = 2000


def test_no_message_is_lost(programs: Programs, capsys: pytest.CaptureFixture[str]) -> None:
    ends, sent = Ends(programs), texts(MESSAGES)
    with running(2) as brokers:
        first, second = (broker.url(broker.create("orders")) for broker in brokers)
        for broker in brokers:
            broker.save_queue_names()
        hops = [("in", first), (first, second), (second, "out")]
        waypoints = [ends.waypoint(*hop) for hop in hops]
        consumer, producer = ends.consumer("out"), ends.producer("in", sent, "--rate", RATE)

        def restart(victim: int) -> None:
            """The victims are numbered along the way: a waypoint, a broker, a waypoint, and so on."""
            place, is_broker = divmod(victim, 2)
            if is_broker:
                brokers[place].kill()
                brokers[place].start()
            else:
                waypoints[place].signal(signal.SIGKILL)
                waypoints[place].wait(-signal.SIGKILL)
                waypoints[place] = ends.waypoint(*hops[place])

        def await_more(count: int) -> None:
            goal = consumer.stdout.count("\n") + count
            eventually(lambda: consumer.stdout.count("\n") >= goal, 120)

        victims, under_load = [0, 1, 2, 3, 4] * ROUNDS, 0
        for victim in victims:
            await_more(MESSAGES // 50)
            under_load += producer.is_running
            restart(victim)
        producer.wait(timeout=1200)
        eventually(lambda: len({body for _, body in received(consumer)}) == MESSAGES, 1200)
        # What is repeated may come last.
        eventually(lambda: all(broker.depth("orders") == 0 for broker in brokers))

    counts = Counter(received(consumer))
    with capsys.disabled():
        print(f"\n{MESSAGES} messages, {len(victims)} kills ({under_load} while the producer sent)", end=": ")
        print(f"{len(set(sent) - {body for _, body in counts})} lost, {counts.total() - len(counts)} repeats")
    assert {body for _, body in counts} == set(sent)
    assert len(counts) == len({id for id, _ in counts}) == MESSAGES, "each message has one id, and no other has it"
