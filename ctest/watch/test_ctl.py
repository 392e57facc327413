"""fmq ctl, on devices that were started by hand."""

import re
import signal
from pathlib import Path

from watching import STAGE, Bench, handled, pull, push

from fmq_testing import Programs


def states(bench: Bench) -> dict[str, str]:
    return {name: device["state"] for name, device in bench.devices().items()}


def test_states_change_for_a_device_a_group_or_all(programs: Programs, transport: str) -> None:
    bench = Bench(programs, transport)
    devices = [bench.start("sink", [pull("a")], "--control", "gui")]
    devices += [bench.start(f"source-{it}", [push("a")], "--rate", 50, "--control", "static") for it in range(2)]
    bench.until_running(3)
    bench.fmq("ctl", "transition", "STOP", "--device", "source")
    assert states(bench) == {"sink": "RUNNING", "source-0": "READY", "source-1": "READY"}
    bench.fmq("status", "--check", status=3)
    bench.fmq("ctl", "transition", "reset-task", "-d", "source-1")
    assert states(bench)["source-1"] == "DEVICE READY"
    refused = bench.fmq("ctl", "transition", "run", "-d", "source", status=1)
    assert refused.stderr == "fmq: source-1: RUN is not possible in state DEVICE READY\n"
    bench.fmq("ctl", "state", "idle")
    assert set(states(bench).values()) == {"IDLE"}
    bench.fmq("ctl", "state", "running")
    bench.until_running(3)
    bench.fmq("status", "--check")
    bench.fmq("ctl", "state", "exiting")
    for device in devices:
        device.wait()


def test_senders_stop_first_and_start_last(programs: Programs) -> None:
    bench = Bench(programs)
    # One file has the lines of all, in the order of their writing.
    with Path("log").open("ab") as log:
        common = ("--verbosity", "veryhigh")
        links = {"sink": [pull("b")], "middle": [pull("a"), push("b")], "source": [push("a")]}
        for name, channels in links.items():
            program = ["bash", "-c", f'exec -a {name} "$0" "$@"', str(STAGE)]
            bench.start(name, channels, "--rate", 50, *common, program=program, stdout=log)
    bench.until_running(3)
    bench.fmq("ctl", "state", "ready")
    assert re.findall(r"(\w+): handled", Path("log").read_text()) == ["source", "middle", "sink"]
    bench.fmq("ctl", "state", "running")
    assert re.findall(r"^\[(\w+)\].*> RUNNING", Path("log").read_text(), re.MULTILINE)[3:] == list(links)


def test_properties_keep_their_types(programs: Programs) -> None:
    bench = Bench(programs)
    bench.start("sink", [pull("a")])
    bench.start("source", [push("a")], "--rate", 5)
    bench.until_running(2)
    assert bench.fmq("ctl", "get", "id").stdout == "sink: id=sink\nsource: id=source\n"
    assert "not a whole number" in bench.fmq("ctl", "set", "style=x", "delay-ms=soon", status=1).stderr
    assert 'did you mean "delay-ms"' in bench.fmq("ctl", "set", "delay-m=1", status=1).stderr
    assert bench.fmq("ctl", "get", "style", "-d", "sink").stdout == "style=turns\n"
    bench.fmq("ctl", "get", "nothing", status=1)
    bench.fmq("ctl", "set", "style=a=b \x1b\n", "-d", "sink")
    assert bench.fmq("ctl", "get", "style", "-d", "sink").stdout == "style=a=b \\u{1b}\\n\n"
    answers = bench.fmq("ctl", "get", "style", "-d", "sink", "--json").json()
    assert answers == [{"id": "sink", "error": None, "properties": {"style": "a=b \x1b\n"}}]
    bench.fmq("ctl", "set", "delay-ms=1000000", "-d", "sink")
    bench.until(lambda devices: devices["sink"]["channels"][0]["received"]["queued"] > 1)


def test_mistakes_and_silence_have_their_own_status(programs: Programs) -> None:
    bench = Bench(programs)
    assert "no run" in bench.fmq("ctl", "stop", status=1).stderr
    sink, source = bench.start("sink", [pull("a")]), bench.start("source", [push("a")], "--rate", 50)
    bench.until_running(2)
    assert 'did you mean "sink"' in bench.fmq("ctl", "stop", "-d", "snik", status=2).stderr
    assert "DEVICE READY" in bench.fmq("ctl", "state", "asleep", status=2).stderr
    bench.fmq("ctl", "state", "binding", status=1)
    assert set(states(bench).values()) == {"RUNNING"}
    source.signal(signal.SIGSTOP)
    assert "source: it does not answer" in bench.fmq("ctl", "state", "ready", "-d", "source", status=3).stderr
    source.signal(signal.SIGCONT)
    waited = bench.fmq("ctl", "stop", "-d", "sink", "--timeout", 2, status=3)
    assert "sink waits for the peers of in[0] to leave" in waited.stderr
    bench.fmq("ctl", "stop", "--now")
    sink.wait()
    source.wait()


def test_destinations_come_and_go(programs: Programs, transport: str) -> None:
    bench = Bench(programs, transport)
    sinks = [bench.start(name, [pull(name)]) for name in ("first", "second")]
    source = bench.start("source", [push("first")], "--rate", 200)
    bench.until_running(2)
    bench.fmq("ctl", "attach", "out", "ipc://@second", status=2)
    bench.fmq("ctl", "attach", "out[0]", "ipc://@second", "-d", "source")
    bench.until(lambda devices: devices["second"]["channels"][0]["received"]["messages"])
    bench.fmq("ctl", "detach", "out", "ipc://@first", "-d", "source")
    devices = bench.until(lambda devices: devices["first"]["channels"][0]["peers"] == 0)
    assert devices["source"]["channels"][0]["address"] == "ipc://@second"
    assert "not among" in bench.fmq("ctl", "detach", "out", "ipc://@first", "-d", "source", status=1).stderr
    assert "no channel" in bench.fmq("ctl", "attach", "other", "ipc://@first", "-d", "source", status=1).stderr
    bench.fmq("ctl", "stop")
    assert handled(source) == sum(map(handled, sinks))
