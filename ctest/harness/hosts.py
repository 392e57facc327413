"""Several hosts, for the tests that Pytest.cmake registers.

hosts.sh says what a host is. With the fixture `add_host`:

    first, second = add_host(), add_host()
    subprocess.run([*first.prefix, "fmq", "status"])
"""

import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

SCRIPT = str(Path(__file__).with_name("hosts.sh"))
OWN_IP = "10.77.0.254"
"""Where the hosts reach a server that the test itself runs."""


@dataclass(frozen=True)
class Host:
    number: int

    @property
    def name(self) -> str:
        return f"host{self.number}"

    @property
    def ip(self) -> str:
        return f"10.77.0.{self.number}"

    @property
    def shm(self) -> Path:
        """The host's /dev/shm, as the test sees it."""
        return Path(f"/run/fmq-hosts/{self.number}/shm")

    @property
    def prefix(self) -> list[str]:
        """Runs the command that follows on this host, in the same process."""
        return [SCRIPT, "on", str(self.number)]

    def cut(self) -> None:
        _run_script("cut", self)

    def heal(self) -> None:
        _run_script("heal", self)

    def reboot(self) -> None:
        """Its connections vanish without a word. Its old processes reach nobody any more; end them."""
        _run_script("remove", self)
        _run_script("add", self)


def _run_script(verb: str, host: Host) -> None:
    subprocess.run([SCRIPT, verb, str(host.number)], check=True)


@pytest.fixture
def add_host() -> Iterator[Callable[[], Host]]:
    """Each call adds the next host: host1, host2 and so on."""
    hosts: list[Host] = []

    def add() -> Host:
        hosts.append(Host(len(hosts) + 1))
        _run_script("add", hosts[-1])
        return hosts[-1]

    yield add
    for host in hosts:
        _run_script("remove", host)
