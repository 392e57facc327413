"""What the library's threads report: acknowledgements, region events and log lines."""

import logging
import queue
import threading

import pytest
from support import LONG, MIB, Link, Script, eventually

import fmq


def test_each_block_is_acknowledged_before_close_returns(link: Link) -> None:
    acknowledged: list[fmq.Block] = []
    blocks = [fmq.Block(offset=100 * number, size=100, hint=number) for number in range(250)]
    with link.transport.region(MIB, acknowledged.extend) as region:
        region.linger = LONG * 1000
        assert (len(region), region.linger) == (MIB, LONG * 1000)
        for block in blocks:
            memoryview(region)[block.offset : block.offset + block.size] = bytes([block.hint]) * block.size
            link.out.send(region.block(*block))
            assert link.next_bytes() == bytes([block.hint]) * block.size
    assert sorted(acknowledged) == blocks


def test_a_view_holds_back_the_acknowledgement(transport: fmq.Transport) -> None:
    acknowledged: queue.Queue[list[fmq.Block]] = queue.Queue()
    region = transport.region(4096, acknowledged.put)
    with memoryview(region.block(8, 16)), pytest.raises(queue.Empty):
        acknowledged.get(timeout=0.05)
    assert acknowledged.get(timeout=LONG) == [fmq.Block(8, 16, 0)]


@pytest.mark.parametrize(("offset", "size"), [(-1, 1), (4096, 1), (1, 4096), (1 << 62, 1)])
def test_a_block_must_lie_inside(transport: fmq.Transport, offset: int, size: int) -> None:
    with pytest.raises(fmq.InvalidError, match="does not lie inside"):
        transport.region(4096).block(offset, size)


def test_a_callback_may_fail_or_close_its_transport(transport: fmq.Transport, monkeypatch: pytest.MonkeyPatch) -> None:
    failures: queue.Queue[threading.ExceptHookArgs] = queue.Queue()
    monkeypatch.setattr(threading, "excepthook", failures.put)

    def on_acknowledged(blocks: list[fmq.Block]) -> None:
        if blocks[0].hint == 1:
            raise KeyError("slip")
        transport.close()

    region = transport.region(4096, on_acknowledged)
    region.block(0, 1, hint=1).release()
    assert failures.get(timeout=LONG).exc_type is KeyError
    region.block(0, 1, hint=2).release()
    eventually(lambda: transport.closed)
    assert failures.empty()


def test_region_events(transport: fmq.Transport) -> None:
    events: queue.Queue[fmq.RegionEvent] = queue.Queue()
    transport.subscribe_regions(events.put)
    first = events.get(timeout=LONG)
    assert first.managed if transport.kind == "shmem" else first.change == fmq.RegionChange.LOCAL_ONLY
    with transport.region(8192, id=7, userFlags=-3) as region:
        created = events.get(timeout=LONG)
        assert created == fmq.RegionEvent(fmq.RegionChange.CREATED, False, 7, created.address, 8192, -3)
        assert created in transport.list_regions() and region.id == 7
    assert events.get(timeout=LONG) == created._replace(change=fmq.RegionChange.DESTROYED)
    transport.unsubscribe_regions()
    transport.region(4096).close()
    assert events.empty()


def test_lines_go_to_logging(
    transport: fmq.Transport, address: str, caplog: pytest.LogCaptureFixture, capfd: pytest.CaptureFixture[str]
) -> None:
    caplog.set_level(logging.DEBUG, "fmq")
    with transport.channel("push", connect=address, name="100%s", linger=0) as channel:
        eventually(lambda: "Attached channel 100%s" in caplog.text)
        channel.send(b"never taken")
    eventually(lambda: len(caplog.records) > 1)
    assert [(it.name, it.levelname) for it in caplog.records] == [("fmq", "DEBUG"), ("fmq", "ERROR")]
    assert capfd.readouterr().out == ""


def test_a_log_handler_may_close_a_channel_while_a_line_waits_for_it(script: Script) -> None:
    output, _ = script.run("""
        import logging, threading

        line_waits = threading.Event()

        class Closer(logging.Handler):
            def filter(self, record):
                if record.name == "fmq":
                    line_waits.set()
                return True

            def emit(self, record):
                if record.name == "host":
                    with transport.channel("push", bind=ADDRESS):
                        line_waits.wait()
                print(record.name)

        transport = fmq.Transport(KIND, session=SESSION)
        logging.basicConfig(level=logging.DEBUG, handlers=[Closer()])
        logging.getLogger("host").info("now")
    """)
    assert {"host", "fmq"} == set(output.split())
