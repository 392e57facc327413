"""fmq status, top and metrics."""

import re
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from collections.abc import Iterator

import pytest
from watching import STAGE, Bench, pull, push

from fmq_testing import Programs, eventually, write

ODD = 'a "b" \\ \x1b[2J\n\x9b\u202e'
ODD_IN_PRINT = 'a "b" \\ \\u{1b}[2J\\n\\u{9b}\\u{202e}'


class Terminal:
    """80 by 24, in a tmux server of the test's own."""

    def tmux(self, *words: str) -> str:
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "tmux", *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def start(self, command: str) -> None:
        self.tmux("new-session", "-d", "-x", "80", "-y", "24", f"{command}; echo ended with $?; cat")

    def expect(self, pattern: str) -> str:
        def look() -> str | None:
            screen = self.tmux("capture-pane", "-p")
            return screen if re.search(pattern, screen, re.MULTILINE) else None

        return eventually(look)


@pytest.fixture
def terminal(programs: Programs) -> Iterator[Terminal]:
    terminal = Terminal()
    yield terminal
    terminal.tmux("kill-server")


def start_chain(bench: Bench, slow: str) -> None:
    links = {"source": [push("a")], "first": [pull("a"), push("b")], "second": [pull("b"), push("c")]}
    for name, channels in {**links, "sink": [pull("c")]}.items():
        bench.start(name, channels, "--delay-ms", 2 if name == slow else 0)


def until_culprit(bench: Bench, name: str, reason: str) -> None:
    def is_named() -> bool:
        found = bench.status()["bottleneck"]
        return bool(found) and found["device"] == name and reason in found["reason"]

    eventually(is_named)


@pytest.mark.parametrize("slow", ["second", "sink"])
def test_the_slow_device_is_pointed_out(programs: Programs, transport: str, slow: str) -> None:
    bench = Bench(programs, transport)
    start_chain(bench, slow)
    until_culprit(bench, slow, "its input in[0] is full")
    bench.fmq("ctl", "transition", "stop", "-d", "first")
    until_culprit(bench, "first", "in state READY")


def test_rates_and_queues_are_as_they_were_made(programs: Programs, transport: str) -> None:
    bench = Bench(programs, transport)
    bench.start("sink", [pull("tcp://127.0.0.1:5000")])
    bench.start("source", [push("tcp://127.0.0.1:5000")], "--rate", 200)
    devices = bench.until(lambda it: 150 < it["sink"]["channels"][0]["received"]["messages_per_second"] < 250)
    (link,) = devices["sink"]["channels"]
    assert (link["peers"], link["transport"], link["address"]) == (1, transport, "tcp://127.0.0.1:5000")
    assert link["received"]["bytes"] // 4096 - link["received"]["messages"] in (-1, 0, 1)
    assert link["received"]["capacity"] == (40 if transport == "shmem" else None)
    eventually(lambda: bench.status()["bottleneck"] is None)
    text = bench.fmq("status", "--channels").stdout
    assert text.startswith("run default: 2 devices; 2 RUNNING\n")
    assert re.search(rf"^  in\[0\] +pull +1 .* {transport} tcp://127.0.0.1:5000$", text, re.MULTILINE)


def test_the_holder_of_the_memory_is_pointed_out(programs: Programs) -> None:
    bench = Bench(programs)
    hoarder = bench.start("hoarder", [pull("a")], "--style", "hoard", "--shm-segment-size", "1000000")
    bench.start("source", [push("a")], "--shm-segment-size", "1000000")
    until_culprit(bench, "hoarder", "of shared memory")
    assert bench.devices()["hoarder"]["held_bytes"] > 500_000
    assert f"by hoarder (pid {hoarder.pid})" in bench.fmq("status").stdout


def test_a_stopped_device_stalls_nothing(programs: Programs) -> None:
    bench = Bench(programs)
    sinks = [bench.start(f"sink{it}", [pull(f"a{it}")]) for it in range(20)]
    bench.until(lambda devices: [it["state"] for it in devices.values()] == ["RUNNING"] * 20)
    for sink in sinks[1:]:
        sink.signal(signal.SIGSTOP)
    status = programs.start("fmq", "status").wait(timeout=15).stdout
    assert status.startswith("run default: 20 devices; 19 no answer, 1 RUNNING\nsink1 holds the others up")


def test_the_plan_is_set_against_what_is_there(programs: Programs) -> None:
    topology = f"""
        [device.source]
        command = ["{STAGE}", "--rate", "50"]
        count = 2

        [device.store]
        command = ["{STAGE}"]

        [[link]]
        from = "source.out"
        to = "store.in"
        pattern = "push-pull"
    """
    bench, run = Bench(programs), programs.start("fmq", "run", write("plan.toml", topology))
    first, *_ = bench.until_running(3)
    bench.fmq("status", "--check")
    bench.fmq("ctl", "state", "idle", "-d", first)
    bench.until(lambda devices: devices["store"]["channels"][0]["peers"] == 1)
    text = bench.fmq("status", "--check", status=3).stdout
    assert "3 of 3 planned devices; 1 IDLE, 2 RUNNING" in text
    assert re.search(r"^store +RUNNING +1/2 ", text, re.MULTILINE)
    bench.fmq("ctl", "state", "running", "-d", "source")
    run.signal(signal.SIGSTOP)
    status = bench.status()
    assert (status["warning"], len(status["devices"])) == ("`fmq run` does not answer", 3)
    run.signal(signal.SIGCONT)
    bench.fmq("ctl", "stop")
    run.wait()


def test_several_runs_are_listed(programs: Programs) -> None:
    bench = Bench(programs)
    for name in ("one", "two"):
        bench.start("sink", [pull(name)], "--session", name).expect("RUNNING")
    assert re.findall(r"^run (\w+): 1 device", bench.fmq("status").stdout, re.MULTILINE) == ["one", "two"]
    assert [run["run"] for run in bench.status()["runs"]] == ["one", "two"]
    assert bench.status("--run", "two")["run"] == "two"
    assert '"one", "two"' in bench.fmq("status", "--run", "three", status=1).stderr
    assert '"one", "two"' in bench.fmq("ctl", "stop", status=2).stderr
    assert "needs a terminal" in bench.fmq("top", "--run", "one", status=2).stderr


def test_odd_names_stay_text(programs: Programs, terminal: Terminal) -> None:
    bench = Bench(programs)
    bench.env["FMQ_RUN"] = ODD
    for link in "ab":
        bench.start(ODD, [pull(link)]).expect("RUNNING")
    outputs = [bench.fmq(*words).stdout for words in (["status", "-c"], ["ctl", "get", "id"], ["metrics", "--once"])]
    outputs.append(bench.fmq("status", "--json").stdout)
    assert not any(re.search("[\x1b\x9b\u202e]", output) for output in outputs)
    assert f"{ODD_IN_PRINT} (2)" in outputs[0] and f"id={ODD_IN_PRINT}" in outputs[1]
    assert [device["id"] for device in bench.status()["devices"]] == [ODD, ODD]
    subprocess.run(["promtool", "check", "metrics"], input=outputs[2], text=True, check=True)
    terminal.start("fmq top")
    terminal.expect(re.escape(f"run {ODD_IN_PRINT}: 2 devices"))


def test_metrics_are_served_and_promtool_accepts_them(programs: Programs) -> None:
    bench = Bench(programs)
    server = programs.start("fmq", "metrics")
    url = server.expect(r"http://127\.0\.0\.1:9477/metrics").group()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert opener.open(url).read() == b""
    start_chain(bench, "sink")
    bench.until_running(4)
    bench.until(lambda devices: devices["sink"]["channels"][0]["received"]["messages"])
    with socket.create_connection(("127.0.0.1", 9477)), socket.create_connection(("127.0.0.1", 9477)) as garbler:
        garbler.sendall(b"\x00\xff\r\n\r\n")
        assert garbler.recv(100).startswith(b"HTTP/1.1 400")
        text = opener.open(url).read().decode()
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert 'fmq_device_state{run="default",device="sink",state="RUNNING"} 1\n' in text
    assert re.search(r'^fmq_channel_messages_total\{.*"sink",channel="in\[0\]",direction="in"\} [1-9]', text, re.M)
    assert re.search(r"^fmq_segment_used_bytes\{.*\} [1-9]", text, re.MULTILINE)
    with pytest.raises(urllib.error.HTTPError, match="404"):
        opener.open(url + "x")
    assert "--listen" in bench.fmq("metrics", status=1).stderr


def test_top_scrolls_sorts_and_follows_the_bottleneck(programs: Programs, terminal: Terminal) -> None:
    bench = Bench(programs)
    for number in range(40):
        bench.start(f"idle-{number}", [pull(f"idle{number}")])
    start_chain(bench, "sink")
    terminal.start("fmq top --interval 0.3")
    screen = terminal.expect(r"(?s)44 RUNNING\nsink holds the others up.*── sink .* 44 of 44")
    assert re.search(r"^DEVICE +STATE +PEERS +IN/s +OUT/s +B/s +Q-IN +Q-OUT +WAITS +DROP +HELD", screen, re.MULTILINE)
    terminal.tmux("send-keys", "Home", "Down", "Down", "Down", "Down")
    terminal.expect(r"(?s)── idle-1 .* 5 of 44")
    terminal.tmux("send-keys", *["Right"] * 3, "r")
    terminal.expect(r"▲IN/s.*\nidle-39 ")
    terminal.tmux("resize-window", "-x", "10", "-y", "3")
    terminal.expect("^run defaul$|of 44")
    terminal.tmux("resize-window", "-x", "80", "-y", "24")
    bench.fmq("ctl", "stop", "--now")
    terminal.expect("the run has ended")
    terminal.tmux("send-keys", "Down", "q")
    assert "DEVICE" not in terminal.expect("ended with 0")
