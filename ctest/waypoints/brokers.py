"""Real RabbitMQ nodes, on the loopback of the test's own network. The cases of one file share them."""

import ast
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fmq_testing import PROJECT, eventually, kill

INSTALLED = PROJECT / ".tools/rabbitmq"
SBIN = Path(os.environ.get("FMQ_RABBITMQ", INSTALLED / "lib/rabbitmq/sbin"))
PASSWORD = "s3cret/of:the@tests"
NOT_RUN = 77
# Seconds. On a busy machine, a node needs many.
START_LIMIT = 240

_queue_numbers = itertools.count()


class Broker:
    """It lets in anonymous clients, and the users alice and bob with PASSWORD."""

    def __init__(self, folder: Path, number: int, settings: str) -> None:
        self.port = 5700 + number
        self._folder = folder / f"broker{number}"
        self._folder.mkdir()
        users = ("guest", "guest"), ("alice", PASSWORD), ("bob", PASSWORD)
        rights = {"configure": ".*", "read": ".*", "write": ".*"}
        definitions = {
            "vhosts": [{"name": "/"}],
            "users": [{"name": name, "password": password, "tags": []} for name, password in users],
            "permissions": [{"user": name, "vhost": "/", **rights} for name, _ in users],
        }
        (self._folder / "definitions.json").write_text(json.dumps(definitions))
        (self._folder / "plugins").write_text("[].")
        (self._folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            "distribution.listener.interface = 127.0.0.1\n"
            "definitions.import_backend = local_filesystem\n"
            f"definitions.local.path = {self._folder}/definitions.json\n"
            f"log.console = true\nlog.file = false\n{settings}\n"
        )
        self._environment = {
            **os.environ,
            "PATH": f"{INSTALLED}/bin:{os.environ['PATH']}",
            "HOME": str(self._folder),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": f"broker{number}@localhost",
            "RABBITMQ_DIST_PORT": str(25700 + number),
            "RABBITMQ_CONFIG_FILE": f"{self._folder}/rabbitmq.conf",
            "RABBITMQ_ENABLED_PLUGINS_FILE": f"{self._folder}/plugins",
            "RABBITMQ_MNESIA_BASE": f"{self._folder}/data",
            "RABBITMQ_LOG_BASE": f"{self._folder}/log",
            "RABBITMQ_PID_FILE": f"{self._folder}/pid",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
            "RABBITMQ_CTL_ERL_ARGS": "+S 1:1 +sbwt none",
        }
        self._process: subprocess.Popen[bytes] | None = None

    def url(self, queue: str, user: str = "") -> str:
        return f"amqp://{user + '@' if user else ''}127.0.0.1:{self.port}/{queue}"

    @property
    def log(self) -> str:
        return (self._folder / "output").read_text(errors="replace")

    def launch(self) -> None:
        if self._process is None:
            with (self._folder / "output").open("ab") as output:
                streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
                self._process = subprocess.Popen([SBIN / "rabbitmq-server"], env=self._environment, **streams)

    def start(self) -> None:
        """Returns once it listens. It may be running already."""

        def is_listening() -> bool:
            assert self._process and self._process.poll() is None, self.log[-4000:]
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        self.launch()
        eventually(is_listening, START_LIMIT)

    def kill(self) -> None:
        """With SIGKILL, so that it saves nothing."""
        if self._process is not None:
            kill(int((self._folder / "pid").read_text()))
            self._process.wait()
            self._process = None

    def control(self, *words: str) -> None:
        subprocess.run([SBIN / "rabbitmqctl", "--quiet", *words], env=self._environment, check=True)

    def proton(self, function: str, *arguments: Any) -> Any:
        """Calls a function of proton_client.py."""
        request = repr((f"amqp://127.0.0.1:{self.port}", function, arguments))
        command = ["/usr/bin/python3", "-I", str(Path(__file__).with_name("proton_client.py"))]
        return ast.literal_eval(subprocess.check_output(command, input=request, text=True))

    def create(self, queue: str | None = None, **arguments: Any) -> str:
        """Makes a durable queue, by default a quorum queue with a new name. `max_length=5` gives x-max-length."""
        queue = queue or f"queue{next(_queue_numbers)}"
        named = {f"x-{key.replace('_', '-')}": value for key, value in {"queue_type": "quorum", **arguments}.items()}
        assert self.proton("manage", "PUT", f"/queues/{queue}", {"durable": True, "arguments": named})[0] == "201"
        return queue

    def bind(self, queue: str) -> str:
        """To the exchange amq.direct. Returns the routing key."""
        binding = {"source": "amq.direct", "destination_queue": queue, "binding_key": queue, "arguments": {}}
        assert self.proton("manage", "POST", "/bindings", binding)[0] == "204"
        return queue

    def save_queue_names(self) -> None:
        """RabbitMQ writes a new quorum queue's name to disk late. A kill before that loses the queue."""
        self.control("eval", "[dets:sync(Table) || Table <- dets:all()].")

    def delete(self, queue: str) -> None:
        assert self.proton("manage", "DELETE", f"/queues/{queue}", None)[0] == "200"

    def depth(self, queue: str) -> int:
        """The messages that no client has taken."""
        return int(self.proton("manage", "GET", f"/queues/{queue}", None)[1])

    def fill(self, queue: str, texts: list[str]) -> None:
        self.proton("send", queue, [{"body": text, "id": text} for text in texts])


def feed(brokers: list[Broker], queue: str, is_enough: Callable[[], object]) -> list[str]:
    """Fills the shards of a queue again and again, for consumers of which some may be late. Returns all the texts."""
    sent: list[str] = []

    def add_more() -> object:
        for broker in brokers:
            batch = [f"fed {number}" for number in range(len(sent), len(sent) + 100)]
            broker.fill(queue, batch)
            sent.extend(batch)
        return is_enough()

    eventually(add_more)
    return sent


@contextmanager
def running(count: int, settings: str = "") -> Iterator[list[Broker]]:
    """`settings` are lines for rabbitmq.conf."""
    assert os.environ.get("FMQ_TEST_IS_ISOLATED"), "run this through ctest, or harness/isolated.sh"
    if not (SBIN / "rabbitmq-server").exists():
        print("Not run: RabbitMQ is missing. See `scripts/setup.sh brokers`.", file=sys.__stderr__, flush=True)
        os._exit(NOT_RUN)
    with tempfile.TemporaryDirectory(prefix="fmq-brokers-") as folder:
        brokers = [Broker(Path(folder), number, settings) for number in range(count)]
        # The first node would otherwise leave one behind.
        epmd = subprocess.Popen(
            ["epmd", "-address", "127.0.0.1"], env={"PATH": f"{INSTALLED}/bin:{os.environ['PATH']}"}
        )
        try:
            for step in (Broker.launch, Broker.start):
                for broker in brokers:
                    step(broker)
            yield brokers
        finally:
            epmd.send_signal(signal.SIGKILL)
            epmd.wait()
            for broker in brokers:
                broker.kill()
