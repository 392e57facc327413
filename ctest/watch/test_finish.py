"""Devices whose loops never end by themselves finish with no loss: when asked to, and when their supervisor dies."""

import os
import signal
import time
from pathlib import Path

import pytest
from watching import Bench, Client, Supervisor, channel, handled, pull, push

from fmq_testing import Programs, eventually, runtime_files


@pytest.mark.parametrize("style", ["data", "turns", "run"])
def test_a_full_chain_loses_nothing(programs: Programs, transport: str, style: str) -> None:
    bench = Bench(programs, transport)
    sink = bench.start("sink", [pull("tcp://127.0.0.1:5000")], "--style", style)
    middle = bench.start("middle", [pull("a"), push("tcp://127.0.0.1:5000")], "--style", style)
    source = bench.start("source", [push("a")], "--style", "run" if style == "run" else "turns")
    bench.until_running(3)
    sink.signal(signal.SIGSTOP)
    bench.until_blocked("source")
    for name in ("source", "middle"):
        assert Client.of(name).ask("finish") == "done"
    # Longer than any grace or linger.
    time.sleep(0.7)
    eventually(lambda: Client.of("source").ask("report")["report"]["finishing"] == "room in out[0]")
    sink.signal(signal.SIGCONT)
    bench.fmq("ctl", "stop")
    assert handled(source) == handled(middle) == handled(sink) > 40
    assert "ERROR" not in source.output + middle.output + sink.output
    assert not runtime_files()


def test_the_work_on_the_last_message_is_not_cut_short(programs: Programs, transport: str) -> None:
    bench = Bench(programs, transport)
    sink = bench.start("sink", [pull("a")], "--style", "data", "--delay-ms", 300)
    source = bench.start("source", [push("a")], "--rate", "0.001")
    bench.until_running(2)
    bench.until_sent("source", 1)
    bench.fmq("ctl", "stop")
    assert handled(source) == handled(sink) == 2


def test_a_source_that_waits_for_memory_sends_its_message(programs: Programs) -> None:
    bench = Bench(programs)
    small = ("--shm-segment-size", 65536)
    sink = bench.start("sink", [pull("a")], "--delay-ms", 30, *small)
    source = bench.start("source", [push("a")], *small)
    bench.until_running(2)
    # More than the segment holds.
    bench.until_sent("source", 17)
    bench.fmq("ctl", "stop")
    assert handled(source) == handled(sink) > 17


def test_the_builtin_programs_store_every_byte(programs: Programs, transport: str) -> None:
    bench = Bench(programs, transport)
    sink = bench.start("sink", [pull("b", "data")], "--out-filename", "out", program=["fairmq-sink"])
    both = [pull("a0", "data-in") + ",address=ipc://@a1", push("b", "data-out")]
    merger = bench.start("merger", both, program=["fairmq-merger"])
    sources = [bench.start(f"source{it}", [push(f"a{it}")], "--rate", 500) for it in range(2)]
    bench.until_running(4)
    bench.fmq("ctl", "stop")
    merger.wait()
    sink.wait()
    assert Path("out").stat().st_size == 4096 * sum(map(handled, sources))


def test_a_paused_device_runs_again_for_its_queue(programs: Programs, transport: str) -> None:
    bench = Bench(programs, transport)
    sink, source = bench.start("sink", [pull("a")], "--control", "static"), bench.start("source", [push("a")])
    bench.until_running(2)
    bench.fmq("ctl", "transition", "stop", "-d", "sink")
    bench.until_blocked("source")
    bench.fmq("ctl", "stop")
    assert handled(source) == handled(sink)


def test_a_device_that_waits_on_a_dry_input_ends(programs: Programs, transport: str) -> None:
    bench = Bench(programs, transport)
    zipper = bench.start("zipper", [pull("a") + ",address=ipc://@b"])
    slow, fast = bench.start("slow", [push("a")], "--rate", "0.001"), bench.start("fast", [push("b")])
    bench.until_running(3)
    bench.until_blocked("fast")
    bench.fmq("ctl", "stop")
    assert handled(zipper) == 2 * handled(slow)
    fast.wait()
    assert "ERROR" in zipper.output + fast.output, "what was left over must be told of"


def test_an_input_that_is_never_read_holds_nothing_up(programs: Programs, transport: str) -> None:
    bench = Bench(programs, transport)
    sink, source = bench.start("sink", [pull("a")]), bench.start("source", [push("a"), pull("x", "unread")])
    bench.until(lambda devices: devices["sink"]["channels"][0]["received"]["messages"])
    bench.fmq("ctl", "stop", "--timeout", 20)
    assert handled(source) == handled(sink)


def test_a_source_with_no_peer_ends(programs: Programs, transport: str) -> None:
    bench = Bench(programs, transport)
    source = bench.start("source", [push("a")])
    bench.until_blocked("source")
    assert bench.status()["bottleneck"]["reason"] == "its output out[0] has no peer"
    bench.fmq("ctl", "stop")
    assert "ERROR" in source.wait().output


def test_a_supervised_device_waits_and_tells_its_states(programs: Programs) -> None:
    bench = Bench(programs)
    supervisor = Supervisor(bench)
    modes = ["static", "interactive", "gui", "none"]
    devices = [bench.start(mode, [pull(mode)], "--control", mode) for mode in modes]
    supervisor.accept(len(modes))
    assert {device["state"] for device in bench.devices().values()} == {"IDLE"}
    supervisor.tell({"reach": "RUNNING"})
    supervisor.tell("finish")
    for device, client in zip(devices, supervisor.clients.values(), strict=True):
        client.states += [notice["state"] for notice in iter(client.read, None)]
        assert client.states[-7:] == [
            *("RUNNING", "READY", "RESETTING TASK", "DEVICE READY", "RESETTING DEVICE", "IDLE", "EXITING")
        ]
        assert handled(device) == 0


def test_orphans_drain_a_cycle_of_acknowledgements(programs: Programs, transport: str) -> None:
    bench = Bench(programs, transport)
    supervisor = Supervisor(bench)
    sink = bench.start("sink", [pull("a"), push("back", "ack")], "--delay-ms", 2)
    source = bench.start("source", [channel("out", "push", "a", 100), channel("ack", "pull", "back", 100)])
    supervisor.start(2)
    assert supervisor.clients["source"].ask({"ending": {"inputs": []}}) == "done"
    bench.until(lambda devices: devices["sink"]["channels"][1]["received"]["messages"] > 100)
    supervisor.die()
    assert handled(source) == handled(sink)
    assert "gives up" not in source.output + sink.output


def test_orphans_outlive_the_pipe_of_their_log(programs: Programs) -> None:
    bench = Bench(programs)
    supervisor = Supervisor(bench)
    reader, writer = os.pipe()
    sink = bench.start("sink", [pull("a")])
    source = bench.start("source", [push("a")], "--rate", "0.001", stdout=writer, stderr=writer)
    supervisor.start(2)
    bench.until(lambda devices: devices["sink"]["channels"][0]["received"]["messages"])
    os.close(reader)
    os.close(writer)
    supervisor.die()
    source.wait()
    assert handled(sink) == 2


def test_orphans_that_cannot_finish_end_within_their_limits(programs: Programs) -> None:
    bench = Bench(programs)
    supervisor = Supervisor(bench)
    hung = bench.start("hung", [pull("a")], "--style", "hang")
    source = bench.start("source", [push("a")])
    ring = [bench.start(f"ring{it}", [pull(f"r{it}"), push(f"r{1 - it}")]) for it in range(2)]
    supervisor.start(4)
    supervisor.tell({"ending": {"patience_ms": 2500, "limit_ms": 7000}})
    supervisor.die()
    assert "own code does not return" in hung.wait(1).output
    source.wait()
    assert "gives up waiting for the peers of in[0] to leave" in "".join(device.wait().output for device in ring)
    bench.fmq("status", status=1)
    eventually(lambda: not runtime_files())


def test_a_device_whose_supervisor_is_gone_does_not_start(programs: Programs) -> None:
    bench = Bench(programs)
    Supervisor(bench).die()
    assert "FMQ_SUPERVISOR" in bench.start("late", [pull("a")]).wait(1).output
