"""Runs that go wrong: devices that fail or hang, and fmq run itself killed."""

import re
import signal
import time
from pathlib import Path

import pytest
from casting import (
    ACTOR,
    actor,
    await_input,
    counts,
    device,
    is_all_gone,
    keys,
    link,
    logged_actor,
    logged_counts,
    pid_of,
    start,
    topology,
)

from fmq_testing import Programs, eventually, kill, pids_of, write

CHAIN = link("source.out", "worker.in") + link("worker.out", "sink.in")


def test_a_failed_device_ends_the_run_and_is_named(programs: Programs, transport: str) -> None:
    file = topology(actor("source", "--rate 1000"), actor("worker", count=2), actor("sink"), CHAIN)
    run = start(programs, file, "--transport", transport)
    kill(pid_of("worker-1"))
    assert run.wait(1).stderr.endswith("the run has failed: worker-1 failed: it was ended by SIGKILL in RUNNING\n")
    assert is_all_gone()


def test_a_plain_kill_is_a_failure(programs: Programs) -> None:
    file = topology(actor("source", "--rate 100"), actor("worker", restart="on-failure"), actor("sink"), CHAIN)
    run = start(programs, file)
    kill(pid_of("worker"), signal.SIGTERM)
    run.expect("worker failed: it was ended by SIGTERM; restart 1 of 5")
    kill(pid_of("sink"), signal.SIGINT)
    assert run.wait(1).stderr.endswith("the run has failed: sink failed: it was ended by SIGINT\n")


def test_a_script_that_obeys_the_runs_sigterm_has_not_failed(programs: Programs) -> None:
    script = device("script", "sh", "-c", "trap 'exit 143' TERM; echo here; sleep 100 & wait", supervised=False)
    run = start(programs, topology(script))
    run.expect("here")
    run.signal(signal.SIGINT)
    run.wait()


def test_nothing_is_left_when_all_devices_crash(programs: Programs) -> None:
    run = start(programs, topology(actor("source", "--rate 1000"), actor("worker"), actor("sink"), CHAIN))
    pids = pids_of("actor")
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            kill(pid, number)
    run.wait(1)
    assert is_all_gone()


def test_a_failed_device_is_restarted(programs: Programs, transport: str) -> None:
    file = topology(actor("source", "--rate 1000"), actor("worker", restart="on-failure"), actor("sink"), CHAIN)
    run = start(programs, file, "--transport", transport)
    kill(pid_of("worker"))
    run.expect("worker failed: it was ended by SIGKILL in RUNNING; restart 1 of 5")
    await_input(run, "worker")
    run.signal(signal.SIGTERM)
    assert 0 < counts(run.wait().stdout, "worker")[1] <= counts(run.stdout, "sink")[0]


def late_second_life(name: str, flags: str = "") -> str:
    """Only its first life has the flags. Its second waits until the test writes the file `go`."""
    script = f'mkdir once && exec "$@" {flags}; until [ -e go ]; do sleep 0.05; done; exec "$@"'
    return device(name, "sh", "-c", script, "sh", ACTOR, restart="on-failure")


@pytest.mark.parametrize("bind", ["from", "to"])
def test_a_source_that_ends_keeps_its_queue_for_a_restart(programs: Programs, bind: str) -> None:
    sink = late_second_life("sink", "--pause-us 900000")
    run = start(programs, topology(actor("source", "--count 50"), sink, link("source.out", "sink.in", bind=bind)))
    run.expect("source .* closing waits")
    kill(pid_of("sink"))
    run.expect("restart 1 of 5")
    time.sleep(1)  # Twice the source's linger.
    write("go", "")
    assert counts(run.wait().stdout, "sink")[0] > 0
    assert "dropped" not in run.stdout


TWO_INPUTS = link("source.out", "sink.in", sub_channels="to")


@pytest.mark.parametrize(
    ("sources", "links"),
    [(2, TWO_INPUTS), (1, link("source.out", "sink.in", "pair")), (1, link("source.out", "sink.in", "pub-sub"))],
    ids=["two inputs", "pair", "pub-sub"],
)
def test_a_restart_does_not_hide_a_lost_queue(programs: Programs, sources: int, links: str) -> None:
    sink = late_second_life("sink", "--pause-us 900000")
    run = start(programs, topology(actor("source", "--count 500", count=sources), sink, links))
    eventually(lambda: len(pids_of("actor")) == 1)
    write("go", "")
    kill(pid_of("sink"))
    run.expect("the run goes on, and will end as a failure")
    assert re.search(r"has failed: sink (has lost up to \d+|may have lost) messages from senders", run.wait(1).stderr)
    assert counts(run.stdout, "sink")[0] == 0


def test_a_restart_is_no_failure_once_an_ended_senders_queue_is_read(programs: Programs) -> None:
    sources = actor("source", "--rate 200") + actor("once", "--count 5")
    links = link("source.out", "sink.in", sub_channels="to") + link("once.out", "sink.in", sub_channels="to")
    run = start(programs, topology(sources, actor("sink", restart="on-failure"), links))
    eventually(lambda: len(pids_of("actor")) == 2)
    for _ in range(2):  # The rate lines are a second apart.
        await_input(run, "sink")
    kill(pid_of("sink"))
    run.expect("restart 1 of 5")
    run.signal(signal.SIGINT)
    assert "lost" not in run.wait().stderr


def test_a_restart_does_not_wait_for_a_channel_that_has_closed(programs: Programs) -> None:
    sinks = actor("slow", "--pause-us 900000", restart="on-failure") + actor("quick", restart="on-failure")
    links = "".join(link("source.out", f"{name}.in", sub_channels="from") for name in ("slow", "quick"))
    run = start(programs, topology(actor("source", "--count 1000"), sinks, links))
    run.expect("source .* closing waits")
    kill(pid_of("quick"))
    eventually(lambda: len(re.findall(r"quick .*READY ---> RUNNING", run.stdout)) == 2)
    programs.run("fmq", "ctl", "stop", "--now", status=None)
    run.wait(1)


def test_a_stop_lets_a_restart_empty_its_queues(programs: Programs, transport: str) -> None:
    file = topology(actor("source", "--rate 200"), late_second_life("worker"), actor("sink"), CHAIN)
    run = start(programs, file, "--transport", transport)
    kill(pid_of("worker"))
    run.expect("restart 1 of 5")
    run.signal(signal.SIGINT)
    run.expect("the stop waits for the restart of worker")
    write("go", "")
    assert 0 < counts(run.wait().stdout, "worker")[1] <= counts(run.stdout, "sink")[0]
    assert "dropped" not in run.stdout


def test_a_restarted_sink_keeps_what_it_has_stored(programs: Programs) -> None:
    write("out", "of an earlier run")
    source = device("source", "fairmq-bsampler", "--msg-size", 100_000, "--msg-rate", 50)
    sink = device("sink", "fairmq-sink", "--out-filename", "out", restart="on-failure")
    run = start(programs, topology(source, sink, link("source.data", "sink.data")))
    eventually(lambda: Path("out").stat().st_size >= 1_000_000)
    kill(*pids_of("fairmq-sink"))
    run.expect("restart 1 of 5")
    run.signal(signal.SIGINT)
    added = int(run.wait().expect(r"after writing (\d+) bytes")[1])
    assert Path("out").stat().st_size >= 1_000_000 + added
    assert b"earlier" not in Path("out").read_bytes()[:20]


def test_restarts_back_off_and_run_out(programs: Programs) -> None:
    run = programs.run("fmq", "run", topology(device("a", "false", restart="on-failure", max_restarts=3)), status=1)
    assert re.findall(r"follows in (\w+)", run.stderr) == ["100ms", "200ms", "400ms"]
    assert "a failed after 3 restarts: it exited with status 1" in run.stderr


def test_the_run_goes_on_without_an_optional_device(programs: Programs) -> None:
    extra = device("extra", "false", optional=True) + link("worker.out", "extra.in")
    run = programs.run(
        "fmq", "run", topology(actor("source", "--count 9"), actor("worker"), actor("sink"), CHAIN, extra)
    )
    assert "extra failed: it exited with status 1; the run goes on without it" in run.stderr
    assert counts(run.stdout, "sink")[0] == 9


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["sh", "-c", "sleep 100"], "has not registered, and was killed"),
        (["true"], "exited before it registered"),
        ([ACTOR, "--hang", "1"], "has not left INITIALIZING TASK, and was killed"),
        ([ACTOR, "--count", "many"], "exited with status 1"),
        (["./broken"], "did not start: the interpreter"),
    ],
)
def test_a_device_that_does_not_start_is_named(programs: Programs, command: list[str], cause: str) -> None:
    write("broken", "#!/no/such/shell")
    file = topology(keys(start_timeout=3), actor("source"), device("worker", *command), actor("sink"), CHAIN)
    assert f"worker failed: it {cause}" in programs.run("fmq", "run", file, status=1).stderr
    assert is_all_gone() and not pids_of("sleep")


def test_a_device_that_does_not_stop_is_named(programs: Programs) -> None:
    run = start(programs, topology(keys(stop_timeout=2), actor("source"), actor("worker"), actor("sink"), CHAIN))
    kill(pid_of("worker"), signal.SIGSTOP)
    run.signal(signal.SIGINT)
    assert re.search(r"the run has failed: worker failed: it has not answered in RUNNING[^;]*$", run.wait(1).stderr)
    assert is_all_gone()


@pytest.mark.parametrize("is_stopping", [False, True])
def test_a_second_ctrl_c_stops_at_once(programs: Programs, is_stopping: bool) -> None:
    run = start(programs, topology(actor("source"), actor("worker", "--pause-us 900000"), actor("sink"), CHAIN))
    # With nothing queued, the first signal would end the run.
    await_input(run, "worker")
    if is_stopping:
        run.signal(signal.SIGTERM)
        run.expect("because of SIGTERM")
    run.signal(signal.SIGINT)
    run.expect("press it again")
    run.signal(signal.SIGINT)
    assert "what was queued is lost" in run.wait(1, timeout=20).stderr
    assert is_all_gone()


@pytest.mark.parametrize("with_agent", [False, True])
def test_devices_drain_when_fmq_run_is_killed(programs: Programs, transport: str, with_agent: bool) -> None:
    file = topology(
        logged_actor("source", "--rate 2000"),
        actor("worker", "--pause-us 1000"),
        logged_actor("sink"),
        device("helper", "sleep", 100, supervised=False),
        CHAIN,
    )
    run = start(programs, file, "--transport", transport)
    await_input(run, "worker")
    for pid in pids_of("fmq") if with_agent else [run.pid]:
        kill(pid)
    run.wait(-signal.SIGKILL)
    eventually(lambda: is_all_gone() and not pids_of("sleep"))
    assert logged_counts("source")[1] == logged_counts("sink")[0] > 0


def test_a_killed_start_leaves_nothing_behind(programs: Programs) -> None:
    file = topology(actor("source"), device("worker", "sh", "-c", "echo here; sleep 100"), actor("sink"), CHAIN)
    run = programs.start("fmq", "run", file)
    run.expect("here")
    kill(run.pid)
    run.wait(-signal.SIGKILL)
    eventually(lambda: is_all_gone() and not pids_of("sleep"))


def test_a_killed_agent_is_named(programs: Programs) -> None:
    run = start(programs, topology(actor("source", "--rate 100"), actor("worker"), actor("sink"), CHAIN))
    (agent,) = set(pids_of("fmq")) - {run.pid}
    kill(agent)
    assert "its agent has gone" in run.wait(1).stderr
    eventually(is_all_gone)
