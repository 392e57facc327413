"""Devices in each language, and under a site's plugin."""

import subprocess
import sys

from watching import HERE, Bench, Supervisor, channel, handled, pull, push

from fmq_testing import Programs, write

PYTHON = """
    import os, sys
    import fmq

    class Relay(fmq.Device):
        def run(self):
            poller = fmq.Poller([self.channel("in")])
            while not self.should_stop:
                if poller.wait():
                    self.channel("out").send(self.channel("in").receive())

    class Asker(fmq.Device):
        count = 0
        def conditional_run(self):
            self.count += 1
            self.channel("out").send(b"question")
            assert bytes(self.channel("out").receive()) == b"answer"
            print("handled", self.count)

    class Answerer(fmq.Device):
        count = 0
        def conditional_run(self):
            self.channel("in").receive()
            self.wait_for(0.3)
            self.channel("in").send(b"answer")
            self.count += 1
            print("handled", self.count, flush=True)

    class Forker(fmq.Device):
        def pre_run(self):
            if os.fork() == 0:
                os.write(1, b"the child waits\\n")
                os.read(0, 1)
                os._exit(0)
        def run(self):
            self.wait_for()

    sys.exit(globals()[sys.argv.pop(1)]().main())
"""


def python(name: str) -> list[str]:
    return [sys.executable, str(write(f"{name}.py", PYTHON)), name]


def test_orphans_in_four_languages_lose_nothing(programs: Programs, transport: str) -> None:
    bench = Bench(programs, transport)
    supervisor = Supervisor(bench)
    source, sink = bench.start("source", [push("a")]), bench.start("sink", [pull("d")], "--delay-ms", 1)
    relays = [
        bench.start("python", [pull("a"), push("b")], program=python("Relay")),
        bench.start("fortran", [pull("b"), push("c")], program=[HERE / "watch-relay"]),
        bench.start("cpp", [pull("c", "data-in"), push("d", "data-out")], program=["fairmq-proxy"]),
    ]
    supervisor.start(5)
    bench.until_sent("source", 100)
    bench.until_blocked("source")
    supervisor.die()
    assert handled(source) == handled(sink) > 100
    assert not any("ERROR" in relay.wait().output for relay in relays)


def test_the_last_request_gets_its_reply(programs: Programs, transport: str) -> None:
    bench = Bench(programs, transport)
    supervisor = Supervisor(bench)
    server = bench.start("server", [channel("in", "rep", "a")], program=python("Answerer"))
    client = bench.start("client", [channel("out", "req", "a")], program=python("Asker"))
    supervisor.start(2)
    server.expect("handled 1")
    supervisor.die()
    assert handled(client) == handled(server)


def test_a_forked_child_keeps_no_connection(programs: Programs) -> None:
    bench = Bench(programs, "zeromq")
    supervisor = Supervisor(bench)
    parent = bench.start("parent", [pull("a")], program=python("Forker"), stdin=subprocess.PIPE)
    supervisor.accept(1)
    supervisor.tell({"reach": "RUNNING"})
    parent.expect("the child waits")
    parent.popen.kill()
    supervisor.clients["parent"].read_until_closed()
    parent.wait(-9)
    bench.fmq("status", status=1)


def test_a_plugin_keeps_control_until_the_end(programs: Programs) -> None:
    bench = Bench(programs)
    supervisor = Supervisor(bench)
    plugin = ["fairmq-sink", "-S", f">{HERE}", "-P", "captain"]
    sink = bench.start("sink", [pull("a", "data")], program=plugin)
    supervisor.accept(1)
    assert supervisor.clients["sink"].ask({"reach": "BOUND"}) == {"controlled": "captain"}
    bench.until(lambda devices: (devices["sink"]["state"], devices["sink"]["controller"]) == ("RUNNING", "captain"))
    assert '"captain" controls it' in bench.fmq("ctl", "state", "ready", status=1).stderr
    assert "cannot be read as the type" in bench.fmq("ctl", "set", "rate=fast", status=1).stderr
    bench.fmq("ctl", "set", "rate=2.5")
    sink.expect("the float rate is 2.5")
    supervisor.die()
    assert "Received 0 messages" in sink.wait().output
