"""The devices' sockets: where they lie, who may use them, and what bad clients can do."""

import os
import shutil
import socket
import stat
import time
from pathlib import Path

import pytest
from watching import Bench, Client, handled, pull, push, root

from fmq_testing import BUILD, Programs, eventually, runtime_files

NOBODY = 65534


def test_bad_clients_harm_nothing(programs: Programs) -> None:
    bench = Bench(programs)
    sink, source = bench.start("sink", [pull("a")]), bench.start("source", [push("a")], "--rate", 100)
    bench.until_running(2)
    garbler = Client.of("sink")
    for line in (b"\xff\x00", b"", b"[" * 100_000, b'{"number": 1, "request": {"reach": "NOWHERE"}}'):
        garbler.socket.sendall(line + b"\n")
        assert "unreadable line" in garbler.answer()["failed"]
    assert "cannot rest" in garbler.ask({"reach": "BINDING"})["failed"]
    with pytest.raises(OSError):
        garbler.socket.sendall(b"x" * (8 << 20))
    deaf = Client.of("sink")
    deaf.socket.settimeout(0.5)
    with pytest.raises(TimeoutError):
        deaf.socket.sendall(b'{"number": 1, "request": "report"}\n' * 200_000)
    idle = [Client.of("sink") for _ in range(100)]
    assert bench.devices()["sink"]["state"] == "RUNNING"
    assert len(list(Path(f"/proc/{sink.pid}/fd").iterdir())) < len(idle) // 2
    bench.fmq("ctl", "stop")
    assert handled(source) == handled(sink)


def test_it_sleeps_while_nobody_asks(programs: Programs) -> None:
    bench = Bench(programs)
    sink = bench.start("sink", [pull("a")])
    bench.until(lambda devices: devices["sink"]["state"] == "RUNNING")
    assert Client.of("sink").ask("subscribe") == "done"
    (thread,) = [it for it in Path(f"/proc/{sink.pid}/task").iterdir() if (it / "comm").read_text() == "fmq-remote\n"]

    def stays_asleep() -> bool:
        before = (thread / "status").read_text().split("voluntary_ctxt_switches")[1:]
        time.sleep(1)
        return before == (thread / "status").read_text().split("voluntary_ctxt_switches")[1:]

    eventually(stays_asleep, 5)


def test_killed_devices_leave_no_pile(programs: Programs) -> None:
    bench = Bench(programs, "zeromq")
    for number in range(8):
        device = bench.start(f"victim{number}", [pull("a")], "--session", f"run{number % 4}")
        device.expect("RUNNING")
        device.popen.kill()
        device.wait(-9)
        assert len(runtime_files()) == 2, "only the last run's folder and socket are left"
    assert "no run" in bench.fmq("status", status=1).stderr
    assert not list(root().iterdir())


@pytest.mark.parametrize("name", ["..", 'a/../b "c"\n', "ü" * 300], ids=["dots", "slashes", "long"])
def test_any_name_and_any_path_will_do(programs: Programs, monkeypatch: pytest.MonkeyPatch, name: str) -> None:
    monkeypatch.setenv("FMQ_RUNTIME_DIR", str(Path("deep" * 40, "deeper" * 30).absolute()))
    bench = Bench(programs)
    bench.env["FMQ_RUN"] = name
    device = bench.start(name, [pull("a")])
    bench.until(lambda devices: devices[name]["state"] == "RUNNING", "--run", name)
    assert len(list(root().glob("*/*.device"))) == 1
    bench.fmq("ctl", "stop", "--device", name)
    device.wait()
    assert not list(root().iterdir())


@pytest.mark.parametrize("obstacle", ["file", "open folder", "link"])
def test_a_device_runs_without_its_socket(programs: Programs, obstacle: str) -> None:
    if obstacle == "file":
        root().touch()
    elif obstacle == "link":
        root().symlink_to(Path.cwd())
    else:
        root().mkdir()
        root().chmod(0o777)
    bench = Bench(programs)
    device = bench.start("sink", [pull("a")])
    device.expect("RUNNING")
    assert "will miss this device" in device.output
    assert "FMQ_RUNTIME_DIR" in bench.fmq("status", status=1).stderr
    assert not list(Path.cwd().parent.rglob("*.device"))


def test_another_user_is_kept_out(programs: Programs) -> None:
    if "4294967295" not in Path("/proc/self/uid_map").read_text():
        pytest.exit("Not run: only root can be a second user.", 77)
    bench = Bench(programs)
    bench.start("sink", [pull("a")])
    bench.until(lambda devices: devices["sink"]["state"] == "RUNNING")
    (path,) = root().glob("*/*.device")
    assert stat.S_IMODE(root().stat().st_mode) == 0o700
    for folder in (root().parents[1], root().parent, Path.cwd()):
        folder.chmod(0o755)
    other = programs.run(shutil.copy(BUILD / "bin/fmq", "./fmq"), "ctl", "stop", status=1, user=NOBODY)
    assert "no run" in other.stderr

    def connect_as_other() -> Client:
        connection = socket.socket(socket.AF_UNIX)
        os.seteuid(NOBODY)
        try:
            connection.connect(str(path))
        finally:
            os.seteuid(0)
        return Client(connection)

    with pytest.raises(PermissionError):
        connect_as_other()
    # Even if the owner opens the way by mistake, the device hangs up with no greeting.
    for opened in (root(), path.parent, path):
        opened.chmod(0o777)
    assert connect_as_other().read() is None
    root().chmod(0o700)
    assert bench.devices()["sink"]["state"] == "RUNNING"
