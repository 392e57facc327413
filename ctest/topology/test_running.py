"""Runs that go well: wiring, the start, and the end."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from casting import ACTOR, actor, await_input, counts, device, is_all_gone, keys, link, pid_of, start, topology

from fmq_testing import LONG, Programs, eventually, write

CHAIN = link("source.out", "worker.in", sndBufSize=50, rcvBufSize=50) + link("worker.out", "sink.in")


def test_the_smallest_file_stores_every_byte(programs: Programs) -> None:
    write(
        "in here/first.toml",
        """
        [device.source]
        command = ["fairmq-bsampler", "--max-iterations", "500"]
        count = 4

        [device.store]
        command = ["fairmq-sink", "--out-filename", "out"]

        [[link]]
        from = "source.data"
        to = "store.data"
        pattern = "push-pull"
        """,
    )
    run = programs.run("fmq", "run", "in here/first.toml")
    assert Path("in here/out").stat().st_size == 4 * 501 * 1_000_000
    assert "[ERROR]" not in run.output
    assert is_all_gone()


@pytest.mark.parametrize(
    "wiring", [{}, {"bind": "from"}, {"sub_channels": "from"}, {"pattern": "pair", "sub_channels": "both"}]
)
def test_n_senders_reach_m_receivers(programs: Programs, transport: str, wiring: dict[str, str]) -> None:
    file = topology(actor("a", "--count 600", count=3), actor("b", count=2), link("a.out", "b.in", **wiring))
    output = programs.run("fmq", "run", file, "--transport", transport).stdout
    assert counts(output, "b")[0] == 1800
    assert counts(output, "b-0")[0] == 900 or "sub_channels" not in wiring


def test_pairwise_links_join_equal_indices(programs: Programs) -> None:
    senders = actor("a", "--count {index+5}", count=3)
    file = topology(senders, actor("b", count=3), link("a.out", "b.in", "pair", pairwise=True))
    output = programs.run("fmq", "run", file).stdout
    assert [counts(output, f"b-{index}")[0] for index in range(3)] == [5, 6, 7]


def test_a_router_serves_dealers(programs: Programs, transport: str) -> None:
    file = topology(
        device("client", "fairmq-bsampler", "--max-iterations", 9, "--msg-size", 10, count=2),
        device("server", "fairmq-sink", "--multipart", "true"),
        link("client.data", "server.data", "dealer-router"),
    )
    assert "Received 20 messages" in programs.run("fmq", "run", file, "--transport", transport).stdout


def test_no_subscriber_misses_the_start(programs: Programs, transport: str) -> None:
    slow = write("slow", f'#!/bin/sh\nsleep 0.2; exec "{ACTOR}" "$@"')
    file = topology(
        actor("radio", "--count 100"),
        actor("early", count=8),
        device("late", slow),
        link("radio.out", "early.in", "pub-sub"),
        link("radio.out", "late.in", "pub-sub"),
    )
    for _ in range(3):
        output = programs.run("fmq", "run", file, "--transport", transport).stdout
        assert (counts(output, "early")[0], counts(output, "late")[0]) == (800, 100)


def test_ctrl_c_loses_nothing_that_is_queued(programs: Programs, transport: str) -> None:
    file = topology(actor("source", count=2), actor("worker", "--pause-us 20", count=2), actor("sink"), CHAIN)
    run = start(programs, file, "--transport", transport, "--", "--rate", "20000", process_group=0)
    await_input(run, "sink")
    os.killpg(run.pid, signal.SIGINT)
    output = run.wait().stdout
    assert counts(output, "source")[1] == counts(output, "sink")[0] > 0
    assert is_all_gone()


def loop(source: str) -> str:
    return topology(
        actor("source", source),
        actor("head"),
        actor("tail", "--laps 3 --pause-us 1000"),
        actor("sink"),
        link("source.out", "head.in"),
        link("head.out", "tail.in"),
        link("tail.back", "head.in"),
        link("tail.out", "sink.in"),
    )


def test_a_loop_is_emptied_before_it_ends(programs: Programs, transport: str) -> None:
    assert counts(programs.run("fmq", "run", loop("--count 50"), "--transport", transport).stdout, "sink")[0] == 50
    run = start(programs, loop("--rate 300"), "--transport", transport)
    await_input(run, "sink")
    run.signal(signal.SIGINT)
    assert counts(run.wait().stdout, "source")[1] == counts(run.stdout, "sink")[0]


def test_sources_stop_once_nobody_receives(programs: Programs, transport: str) -> None:
    file = topology(actor("source", "--rate 1000"), actor("worker"), actor("sink", "--count 10"), CHAIN)
    run = programs.run("fmq", "run", file, "--transport", transport)
    assert "stopping source, because all that is downstream has ended" in run.stderr


def test_a_monitor_that_ends_stops_nobody(programs: Programs) -> None:
    file = topology(
        actor("source", "--count 20 --rate 10"),
        actor("store"),
        actor("monitor", "--count 1"),
        link("source.out", "store.in"),
        link("store.out", "monitor.in", "pub-sub"),
    )
    assert counts(programs.run("fmq", "run", file).stdout, "store")[0] == 20


def test_a_link_may_leave_the_topology(programs: Programs) -> None:
    outward = "[[link]]\n" + keys(**{"from": "a.out"}, pattern="push-pull", address="tcp://127.0.0.1:5555")
    run = start(programs, topology(actor("a", "--count 7"), outward))
    channel = "name=in,type=pull,method=connect,address=tcp://127.0.0.1:5555"
    programs.run(ACTOR, "--count", 7, "--control", "static", "--channel-config", channel)
    run.wait()


def test_two_runs_of_one_file_keep_apart(programs: Programs) -> None:
    file = topology(actor("source", "--rate 100"), actor("worker"), actor("sink"), CHAIN)
    runs = [start(programs, file), start(programs, file)]
    for run, name in zip(runs, ("t", "t-2"), strict=True):
        programs.run("fmq", "ctl", "--run", name, "stop")
        assert counts(run.wait().stdout, "source")[1] == counts(run.stdout, "sink")[0]
    assert is_all_gone()


def test_runs_that_start_at_once_get_names_of_their_own(programs: Programs) -> None:
    # Thousands of placeholders lengthen the time from choosing a name to taking it.
    variables = (f'V{it} = "{{id}}"\n' for it in range(3000))
    file = topology(actor("a", "--rate 1 --count 1"), "[device.a.env]\n", *variables)
    runs = [programs.start("fmq", "run", file) for _ in range(8)]
    assert len({run.expect(r'run "(.*)" is RUNNING')[1] for run in runs}) == 8
    assert "is here already" in programs.run("fmq", "run", file, "--name", "t", "--detach", status=2).stderr


def test_a_device_is_stopped_only_with_its_senders(programs: Programs) -> None:
    file = topology(actor("a", "--rate 100", count=2), actor("b", count=2), link("a.out", "b.in", pairwise=True))
    run = start(programs, file)
    refusal = programs.run("fmq", "ctl", "stop", "-d", "b", "-d", "a-0", status=1).stderr
    assert "b-1 cannot finish while a-1 sends to it" in refusal
    programs.run("fmq", "ctl", "stop", "-d", "b-0", "-d", "a-0")
    assert programs.run("fmq", "ctl", "get", "id", "-d", "b").stdout == "id=b-1\n"
    programs.run("fmq", "ctl", "stop", "-d", "a")
    assert counts(run.wait().stdout, "a")[1] == counts(run.stdout, "b")[0]


def test_names_and_words_stay_text(programs: Programs) -> None:
    name, word = "-a \"b\" 'c' $(touch x), ü.\x1b[2J\n", '; touch x `touch x` ${HOME} {"a": {"b": 1}}'
    show = write("show", '#!/bin/sh\nprintf "%s|" "$@" "$PLACE" >"words$2"')
    file = topology(
        keys(name=name * 3),
        actor(name, "--count 3"),
        actor("sink"),
        device("show", show, word, "{index+1}", "{{id}}", "{id}", count=2, supervised=False),
        'env = { PLACE = "{index} of {count}" }\n',
        link(f"{name}.out", "sink.in"),
    )
    run = programs.run("fmq", "run", file)
    assert counts(run.stdout, "sink")[0] == 3
    assert Path("words2").read_text() == f"{word}|2|{{id}}|show-1|1 of 2|"
    assert "\x1b" not in run.stderr + "".join(line.split("|")[0] for line in run.stdout.splitlines())
    assert not Path("x").exists()


def test_names_may_start_with_a_dash(programs: Programs) -> None:
    file = topology(keys(session="-v"), actor("-h", "--rate 100"), actor("-x,y=z"), link("-h.out", "-x,y=z.in"))
    run = programs.start("fmq", "run", file, "--name", "-r", "--external", "-x,y=z")
    programs.start("sh", "-c", run.expect("start it with: (.*)")[1])
    run.expect("is RUNNING")
    assert programs.run("fmq", "ctl", "--run", "-r", "get", "id", "-d", "-h").stdout == "id=-h\n"
    programs.run("fmq", "ctl", "stop")
    run.wait()


def test_instances_are_pinned(programs: Programs) -> None:
    cpus = sorted(os.sched_getaffinity(0))
    start(programs, topology(actor("a", "--rate 1 --count 9", count=2, cpus=[cpus[0], f"{cpus[-1]}"])))
    assert [os.sched_getaffinity(pid_of(f"a-{index}")) for index in (0, 1)] == [{cpus[0]}, {cpus[-1]}]
    assert (
        "cannot give it all the CPUs"
        in programs.run("fmq", "run", topology(actor("a", cpus="0-1023")), status=1).stderr
    )


def test_many_devices_need_no_higher_ulimit(programs: Programs) -> None:
    file = topology(actor("a", "--count 5", count=60), actor("b"), link("a.out", "b.in"))
    assert counts(programs.run("sh", "-c", f"ulimit -Sn 40; exec fmq run {file}").stdout, "b")[0] == 300


def test_a_detached_run_goes_on_until_it_is_stopped(programs: Programs) -> None:
    file = topology(actor("source", "--rate 100"), actor("worker"), actor("sink"), CHAIN)
    detaching = subprocess.run(["fmq", "run", file, "--detach"], capture_output=True, text=True, timeout=LONG)
    assert (detaching.returncode, detaching.stdout) == (0, "t\n")
    assert programs.run("fmq", "status").stdout.count("RUNNING") >= 3
    programs.run("fmq", "ctl", "stop")
    eventually(is_all_gone)
    log = Path("t.log").read_text()
    assert counts(log, "source")[1] == counts(log, "sink")[0]
    failing = programs.run("fmq", "run", topology(device("a", "false")), "--detach", "--log", "other", status=1)
    assert "a failed: it exited with status 1" in failing.stderr


def test_a_wrong_directory_is_named_before_a_run_detaches(programs: Programs) -> None:
    run = programs.run("fmq", "run", topology(actor("source")), "--detach", "--directory", "etdc://one", status=2)
    assert 'unknown scheme "etdc"' in run.stderr


def test_a_device_is_started_by_hand(programs: Programs) -> None:
    file = topology(actor("source", "--count 9"), actor("worker"), "[device.sink]\nexternal = true\n", CHAIN)
    run = programs.start("fmq", "run", file, "--external", "worker")
    run.expect("waiting for sink; start it with: fmq join --run t sink -- PROGRAM")
    assert "use one of" in programs.run("fmq", "join", "source", status=2).stderr
    programs.start("sh", "-c", programs.run("fmq", "join", "worker", "--print").stdout, cwd="/")
    assert "received 9," in programs.run("fmq", "join", "sink", "--", "env", ACTOR).stdout
    run.wait()


@pytest.mark.parametrize("reads", [False, True])
def test_a_flood_and_a_dead_reader_stall_no_device(programs: Programs, reads: bool) -> None:
    flood = write("flood", f'#!/bin/sh\nyes {"x" * 99} | head -c 30000000; exec "{ACTOR}" "$@"')
    sink = device("sink", "fairmq-sink", "--out-filename", "out")
    file = topology(device("source", flood, "--count", 10), sink, link("source.out", "sink.data"))
    run = programs.start("fmq", "run", file, stdout=subprocess.PIPE)
    assert run.popen.stdout
    if not reads:
        run.popen.stdout.close()
    eventually(lambda: Path("out").exists() and Path("out").stat().st_size == 80)
    if reads:
        assert len(run.popen.stdout.read()) < 30_000_000
        run.expect(r"\d+ lines of the devices are left out")
    run.wait()
