"""What tests of the fmq program share. Pytest.cmake registers them, and loads this file as a plugin.

Each test runs in an empty folder, with the build's programs in its PATH, and with processes, ports, a /dev/shm and a
runtime folder of its own. It fails if it leaves anything in /dev/shm.
"""

import json
import os
import re
import signal
import subprocess
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import pytest

PROJECT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("FMQ_BUILD", PROJECT / "build"))
# Seconds. Only a test that fails waits this long.
LONG = 60

T = TypeVar("T")
Word = str | int | Path


def eventually(condition: Callable[[], T | None], timeout: float = LONG) -> T:
    """Waits for a true value, and returns it."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def write(name: str, text: str) -> Path:
    """Writes an indented block of text to a file. One that starts with #! becomes a program."""
    path, text = Path(name).absolute(), textwrap.dedent(text).lstrip("\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if text.startswith("#!"):
        path.chmod(0o755)
    return path


def shm_files() -> list[Path]:
    return list(Path("/dev/shm").iterdir())


def runtime_files() -> list[Path]:
    """The folders of runs, and the files of the default directory."""
    found = []
    for user in Path(os.environ["FMQ_RUNTIME_DIR"]).iterdir():
        # Unlike glob, this passes over a folder that is removed meanwhile.
        for parent, folders, files in os.walk(user):
            found += [Path(parent, name) for name in folders if "names.d" not in Path(parent, name).parts]
            found += [Path(parent, name) for name in files]
    return found


def pids_of(program: str) -> list[int]:
    """The live processes of this test that run a program of this name."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if Path(os.fsdecode((folder / "cmdline").read_bytes().split(b"\0")[0])).name == program:
                found.append(int(folder.name))
        except OSError:
            continue  # It has just ended.
    return sorted(found)


def _runs(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "TZX"
    except OSError:
        return False


def kill(pid: int, number: int = signal.SIGKILL) -> None:
    """A SIGSTOP is waited for: until one thread gets a core to take it on, the others go on."""
    assert pid > 1
    os.kill(pid, number)
    eventually(lambda: number != signal.SIGSTOP or not _runs(pid))


class Process:
    """A program whose output goes to files, so that it never waits for the test."""

    def __init__(self, command: list[str], logs: Path, env: dict[str, str] | None, **options: Any) -> None:
        self.command = command
        folder = Path(tempfile.mkdtemp(dir=logs))
        self._stdout, self._stderr = folder / "stdout", folder / "stderr"
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            options = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr, **options}
            self.popen = subprocess.Popen(command, env={**os.environ, **(env or {})}, **options)
        self.pid = self.popen.pid

    @property
    def stdout(self) -> str:
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self._stderr.read_text(errors="replace")

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    @property
    def is_running(self) -> bool:
        return self.popen.poll() is None

    def json(self) -> Any:
        return json.loads(self.stdout)

    def expect(self, pattern: str, timeout: float = LONG) -> re.Match[str]:
        """Waits until its output matches a regular expression."""

        def search() -> re.Match[str] | None:
            was_running = self.is_running
            found = re.search(pattern, self.output, re.MULTILINE)
            assert found or was_running, f"{self.command} ended without printing {pattern!r}"
            return found

        return eventually(search, timeout)

    def signal(self, number: int) -> None:
        if self.is_running:
            kill(self.pid, number)

    def wait(self, status: int | None = 0, timeout: float = LONG) -> "Process":
        """Waits for its end, and checks its exit status, unless that is given as None. A signal N gives -N."""
        ended_with = self.popen.wait(timeout)
        assert status in (None, ended_with), f"{self.command} ended with {ended_with}:\n{self.output[-4000:]}"
        return self


class Programs:
    """Starts programs. Those that still run when the test ends are stopped, and pytest shows what each printed."""

    def __init__(self, logs: Path) -> None:
        self._logs = logs
        self._started: list[Process] = []

    def start(self, *command: Word, env: dict[str, str] | None = None, **options: Any) -> Process:
        """`env` adds to the environment, and `options` go to Popen."""
        self._started.append(Process([str(word) for word in command], self._logs, env, **options))
        return self._started[-1]

    def run(self, *command: Word, status: int | None = 0, **options: Any) -> Process:
        return self.start(*command, **options).wait(status)

    def close(self) -> None:
        for process in reversed(self._started):
            process.signal(signal.SIGCONT)
            process.signal(signal.SIGTERM)
            try:
                process.popen.wait(10)
            except subprocess.TimeoutExpired:
                process.popen.kill()
                process.popen.wait()
        for process in self._started[:10] + self._started[10:][-10:]:
            print(f"---- {process.command} ended with {process.popen.returncode}\n{process.output[-8000:]}")


@pytest.fixture(autouse=True)
def scratch(monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    """The test's current folder. Its path is short, since that of a socket is limited to 107 bytes."""
    assert os.environ.get("FMQ_TEST_IS_ISOLATED"), "run this test through ctest, or harness/isolated.sh"
    with tempfile.TemporaryDirectory(prefix="fmq-test-", dir="/tmp", ignore_cleanup_errors=True) as root:
        for name in ("work", "run", "logs"):
            Path(root, name).mkdir(mode=0o700)
        monkeypatch.setenv("FMQ_RUNTIME_DIR", f"{root}/run")
        monkeypatch.chdir(f"{root}/work")
        yield Path.cwd()
    left = shm_files()
    for path in left:
        path.unlink()
    assert not left


@pytest.fixture
def programs(scratch: Path) -> Iterator[Programs]:
    programs = Programs(scratch.parent / "logs")
    yield programs
    programs.close()


@pytest.fixture(params=["shmem", "zeromq"])
def transport(request: pytest.FixtureRequest) -> str:
    return str(request.param)


def check_example(programs: Programs, file: str, transport: str) -> None:
    """Runs a topology of the build folder. Apart from the library's lines, it must print its expected.txt."""
    run = programs.run("fmq", "run", BUILD / file, "--transport", transport)
    printed = [re.sub(r" +\|", " |", line, count=1) for line in run.stdout.splitlines() if "| [" not in line]
    assert sorted(printed) == sorted((PROJECT / file).with_name("expected.txt").read_text().splitlines())
    assert not runtime_files()
