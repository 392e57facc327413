"""Channels in processes of their own (node.c), and the directories that they use.

The tests import this file before they load it as a plugin: PYTEST_DONT_REWRITE.
"""

import signal
import subprocess
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from etcd import Etcd
from fmq_testing import BUILD, LONG, Programs, eventually
from hosts import OWN_IP, Host


class Node:
    def __init__(self, programs: Programs, command: list[str], env: dict[str, str] | None) -> None:
        self.process = programs.start(*command, env=env, stdin=subprocess.PIPE)
        assert self.process.popen.stdin
        self._input = self.process.popen.stdin
        self._asked = 0

    def tell(self, line: str) -> None:
        self._input.write(f"{line}\n".encode())
        self._input.flush()
        self._asked += 1

    def answer(self) -> str:
        """To the last line."""
        return self.process.expect(rf"^answer {self._asked}: (.*)\n")[1]

    def ask(self, line: str) -> str:
        self.tell(line)
        return self.answer()

    def _values(self, line: str) -> list[int]:
        verdict, *values = (answer := self.ask(line)).split()
        assert verdict == "ok", answer
        return [int(value) for value in values]

    def bind(self, name: str) -> "Node":
        self._values(f"attach @name://{name}")
        return self

    def connect(self, name: str) -> "Node":
        self._values(f"attach +name://{name}")
        return self

    def send(self, numbers: range) -> None:
        self._values(f"send {numbers.start} {len(numbers)}")

    def expect(self, numbers: range) -> None:
        received = self._values(f"receive {len(numbers)} {LONG * 500}")
        assert received == list(numbers), received

    def expect_nothing(self) -> None:
        assert self._values("receive 1 100") == []

    def peers(self) -> int:
        return self._values("peers")[0]

    def await_peers(self, count: int) -> None:
        eventually(lambda: self.peers() == count)

    def fork(self) -> int:
        child = self._values("fork")[0]
        self.process.expect("the child waits")
        return child

    def stop(self) -> None:
        if self.process.is_running:
            self.process.signal(signal.SIGCONT)
            self._input.close()
            self.process.wait()

    def kill(self) -> None:
        self.process.signal(signal.SIGKILL)
        self.process.wait(-signal.SIGKILL)


class Site:
    """Starts nodes and runs `fmq directory`, on the directory that FMQ_DIRECTORY names."""

    def __init__(self, programs: Programs) -> None:
        self._programs = programs
        self.nodes: list[Node] = []
        self.transport = "zeromq"

    def node(
        self,
        socket_type: str,
        on: Host | None = None,
        env: dict[str, str] | None = None,
        has_own_pids: bool = False,
        **options: str,
    ) -> Node:
        options = {"id": f"node{len(self.nodes)}", "shm_segment_size": "1MiB", **options}
        words = [f"{key.replace('_', '-')}={value}" for key, value in options.items()]
        prefix = (on.prefix if on else []) + (["unshare", "--pid", "--fork", "--kill-child"] if has_own_pids else [])
        command = [*prefix, f"{BUILD}/ctest/directory/directory-node", self.transport, socket_type]
        self.nodes.append(Node(self._programs, command + words, env))
        return self.nodes[-1]

    def admin(self, *words: str, status: int | None = 0, env: dict[str, str] | None = None) -> str:
        return self._programs.run("fmq", "directory", *words, status=status, env=env).output

    def entries(self, *prefix: str) -> dict[str, Any]:
        return {it["name"]: it for it in self._programs.run("fmq", "directory", "list", "--json", *prefix).json()}

    def state(self, name: str) -> str | None:
        entry = self.entries().get(name)
        return str(entry["state"]) if entry else None

    def await_state(self, name: str, state: str | None) -> None:
        eventually(lambda: self.state(name) == state)


def passes(sender: Node, receiver: Node, numbers: range = range(100)) -> None:
    sender.send(numbers)
    receiver.expect(numbers)


@pytest.fixture
def site(programs: Programs, add_host: Callable[[], Host], request: pytest.FixtureRequest) -> Iterator[Site]:
    """Its nodes use zeromq, unless the test has the fixture `transport`. They stop before their hosts go."""
    site = Site(programs)
    if "transport" in request.fixturenames:
        site.transport = request.getfixturevalue("transport")
    yield site
    for node in site.nodes:
        node.stop()


@pytest.fixture(params=["folder", "etcd"])
def store(request: pytest.FixtureRequest, start_etcd: Callable[..., Etcd], monkeypatch: pytest.MonkeyPatch) -> str:
    """Runs the test once on each kind of directory, which every test host can reach."""
    monkeypatch.setenv("FMQ_DIRECTORY", start_etcd(ip=OWN_IP).url if request.param == "etcd" else "names")
    return str(request.param)
