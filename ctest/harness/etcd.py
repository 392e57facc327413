"""A real etcd, for the tests that Pytest.cmake registers. With the fixture `start_etcd`:

etcd = start_etcd(members=3, ip=hosts.OWN_IP)
programs.run("fmq", "directory", "list", "--directory", etcd.url)
"""

import json
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from fmq_testing import Process, Programs, eventually


class Authority:
    """A certificate authority of the test's own."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=".")).absolute()
        self.certificate, self._key = self._make("/CN=authority")

    def issue(self, subject: str, ip: str = "127.0.0.1") -> tuple[str, str]:
        """The files of a certificate and its key. etcd's gateway shows the server's own as a client's too."""
        extensions = [f"subjectAltName=IP:{ip}", "extendedKeyUsage=serverAuth,clientAuth", "basicConstraints=CA:FALSE"]
        signer = ["-CA", self.certificate, "-CAkey", self._key]
        return self._make(subject, *signer, *(word for it in extensions for word in ("-addext", it)))

    def _make(self, subject: str, *options: str) -> tuple[str, str]:
        folder = tempfile.mkdtemp(dir=self._folder)
        certificate, key = f"{folder}/certificate.pem", f"{folder}/key.pem"
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
        subprocess.run([*command, "-subj", subject, "-out", certificate, "-keyout", key, *options], check=True)
        return certificate, key


class Etcd:
    """A cluster on fixed ports, which are free in the test's own network. With an authority, it speaks TLS."""

    def __init__(
        self,
        programs: Programs,
        members: int = 1,
        ip: str = "127.0.0.1",
        authority: Authority | None = None,
        flags: Sequence[str] = (),
    ) -> None:
        self._programs, self._folder = programs, Path(tempfile.mkdtemp(dir=".")).absolute()
        self.endpoints = [f"{ip}:{2379 + 10 * number}" for number in range(members)]
        self.url = f"{'etcds' if authority else 'etcd'}://{','.join(self.endpoints)}"
        self._urls = [f"{'https' if authority else 'http'}://{endpoint}" for endpoint in self.endpoints]
        self._peers = [f"http://{ip}:{2380 + 10 * number}" for number in range(members)]
        self._flags, self._ctl_flags = [*flags], [f"--endpoints={','.join(self._urls)}"]
        if authority:
            certificate, key = authority.issue("/O=etcd", ip)
            self._flags += [f"--cert-file={certificate}", f"--key-file={key}"]
            self._ctl_flags += [f"--cacert={authority.certificate}", f"--cert={certificate}", f"--key={key}"]
        self.members: list[Process] = []
        self.start()

    def start(self) -> None:
        """Starts all members, with the data that they had, and waits for a leader."""
        cluster = ",".join(f"m{number}={peer}" for number, peer in enumerate(self._peers))
        self.members = [
            self._programs.start(
                *("etcd", f"--name=m{number}", f"--data-dir={self._folder}/{number}", f"--initial-cluster={cluster}"),
                *(f"--listen-client-urls={url}", f"--advertise-client-urls={url}"),
                *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
                *("--unsafe-no-fsync", "--bcrypt-cost=4", "--logger=zap", "--log-level=error", *self._flags),
            )
            for number, (url, peer) in enumerate(zip(self._urls, self._peers, strict=True))
        ]
        eventually(lambda: self._try("get", "anything").returncode == 0)

    def kill(self, lose_data: bool = False) -> None:
        for member in self.members:
            member.signal(signal.SIGKILL)
            member.wait(None)
        if lose_data:
            shutil.rmtree(self._folder)

    def leader(self) -> int:
        """Its place in `members` and in `endpoints`."""

        def ask() -> list[int]:
            answers = json.loads(self._try("endpoint", "status", "--write-out=json").stdout or "[]")
            leaders = [it for it in answers if it["Status"]["header"]["member_id"] == it["Status"].get("leader")]
            return [self._urls.index(it["Endpoint"]) for it in leaders]

        return eventually(ask)[0]

    def require_login(self, user: str, password: str, prefix: str = "/fmq/") -> None:
        """Turns authentication on, with one user who may read and write under the prefix."""
        self.ctl("user", "add", "root:root")
        self.ctl("user", "grant-role", "root", "root")
        self.ctl("user", "add", user, f"--new-user-password={password}")
        self.ctl("role", "add", user)
        self.ctl("role", "grant-permission", user, "readwrite", prefix, "--prefix")
        self.ctl("user", "grant-role", user, user)
        self.ctl("auth", "enable")
        self._ctl_flags.append("--user=root:root")

    def ctl(self, *words: str) -> str:
        """Runs etcdctl, as root."""
        done = self._try(*words)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def _try(self, *words: str) -> subprocess.CompletedProcess[str]:
        command = [shutil.which("etcdctl") or "etcdctl", *self._ctl_flags, "--dial-timeout=10s", *words]
        return subprocess.run(command, capture_output=True, text=True, env={}, check=False)


@pytest.fixture
def start_etcd(programs: Programs) -> Iterator[Callable[..., Etcd]]:
    """Takes the arguments of `Etcd`, once for each test."""
    clusters: list[Etcd] = []

    def start(**options: Any) -> Etcd:
        clusters.append(Etcd(programs, **options))
        return clusters[-1]

    yield start
    # A leader that is asked to end spends seconds on looking for an heir.
    for cluster in clusters:
        cluster.kill()
