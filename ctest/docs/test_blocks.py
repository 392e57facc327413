"""The code and the commands of the pages, run as they stand."""

import signal
from collections.abc import Callable
from pathlib import Path

import pytest
from manual import await_traffic, commands, start_each, take

from etcd import Etcd
from fmq_testing import BUILD, PROJECT, Programs, eventually, write

FIRST_TOPOLOGY = take("README.md", "[device.source]")
FIRST_COMMANDS = take("README.md", "fmq run first.toml")
FIRST_EVENT = take("README.md", "fmq_message_new")
TOPOLOGY = take("docs/topologies.md", "[device.source]")
TOPOLOGY_COMMANDS = take("docs/topologies.md", "fmq check daq.toml")
DEVICE = take("docs/devices.md", "fmq_main")
DEVICE_COMMAND = take("docs/devices.md", "./sink")
CHANNEL_LIST = take("docs/configuration.md", "--channel-config")
CHANNEL_FILE = take("docs/configuration.md", "fairMQOptions")
PROGRAMS = take("docs/programs.md", "fairmq-bsampler")
NAMED_DEVICES = take("docs/directory.md", "fairmq-bsampler")
NAMES = take("docs/directory.md", "[names]")
ETCD_ROLE = take("docs/directory.md", "etcdctl role")
SWAP = take("docs/streams.md", "swapSize=")
REPLAY_MERGE = take("docs/streams.md", "replayFrom=start")
TREE = take("docs/trees.md", "fmq relay --id root")
TREE_MOVE = take("docs/trees.md", "attach")
LINKS = {page: take(f"docs/{page}.md", "[[link]]") for page in ("trees", "waypoints")}


def compile_c(programs: Programs, name: str, code: str) -> None:
    libraries = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lfmq"]
    programs.run("cc", "-Wall", "-Werror", f"-I{PROJECT}/include", write(f"{name}.c", code), *libraries, "-o", name)


def test_the_first_topology_runs_until_ctrl_c(programs: Programs) -> None:
    write("first.toml", FIRST_TOPOLOGY)
    run = programs.start(*commands(FIRST_COMMANDS)[0])
    await_traffic(run)
    run.signal(signal.SIGINT)
    run.wait()


def test_the_first_event_arrives(programs: Programs) -> None:
    start = "#include <fmq.h>\n#include <string.h>\nvoid read_event(void *to) { memset(to, 7, 1 << 20); }\n"
    compile_c(programs, "first", f"{start}int main(void) {{\n{FIRST_EVENT}}}")
    flags = ["--transport", "shmem", "--control", "static", "--out-filename", "out", "--max-file-size", "1"]
    sink = programs.start(
        "fairmq-sink", *flags, "--channel-config", "data:type=pull,method=connect,address=ipc://@data"
    )
    programs.run("./first")
    sink.wait()
    assert Path("out").read_bytes() == bytes([7]) * (1 << 20)


def test_a_topology_is_checked_drawn_and_run(programs: Programs) -> None:
    write("daq.toml", TOPOLOGY)
    programs.run("sh", "-ec", TOPOLOGY_COMMANDS)
    assert "store" in Path("daq.svg").read_text()
    assert Path("out").stat().st_size == 4 * 501 * 64


@pytest.mark.parametrize("page", LINKS)
def test_a_link_is_sound(programs: Programs, page: str) -> None:
    names = [name for name in ("sampler", "worker", "sink") if f'"{name}.data"' in LINKS[page]]
    devices = "".join(f'[device.{name}]\ncommand = ["true"]\n' for name in names)
    programs.run("fmq", "check", write("t.toml", devices + LINKS[page]), env={"FMQ_AMQP_PASSWORD": "unused"})


def test_the_device_prints_what_it_gets(programs: Programs) -> None:
    compile_c(programs, "sink", DEVICE)
    (sink,) = start_each(programs, DEVICE_COMMAND)
    channel = "data:type=push,method=connect,address=tcp://127.0.0.1:5555"
    programs.start("fairmq-bsampler", "--msg-size", 42, "--msg-rate", 100, "--channel-config", channel)
    sink.expect(r"^42 bytes on data\[0\]")
    sink.signal(signal.SIGINT)
    sink.wait()


def test_both_forms_of_channels_give_two_sub_channels(programs: Programs) -> None:
    for flags in (commands(CHANNEL_LIST)[0], ["--mq-config", str(write("channels.json", CHANNEL_FILE))]):
        device = programs.start("fairmq-bsampler", "--id", "sampler1", "--control", "none", *flags)
        eventually(lambda: programs.run("fmq", "ctl", "state", "INITIALIZED", status=None).popen.returncode == 0)
        assert "tcp://b:5555" in programs.run("fmq", "ctl", "get", "chans.data.1.address").stdout
        device.signal(signal.SIGTERM)
        device.wait()


def test_the_sampler_and_the_sink_end_by_themselves(programs: Programs) -> None:
    assert "Received 99999 messages" in programs.run("sh", "-ec", PROGRAMS + "wait $!").stdout


def test_devices_meet_by_name_with_the_role_for_etcd(
    programs: Programs, start_etcd: Callable[..., Etcd], monkeypatch: pytest.MonkeyPatch
) -> None:
    etcd = start_etcd()
    etcd.require_login("daq", "secret", prefix="/elsewhere/")
    for _, *words in commands(ETCD_ROLE):
        etcd.ctl(*words)
    monkeypatch.setenv("FMQ_DIRECTORY", etcd.url)
    monkeypatch.setenv("ETCDCTL_USER", "daq:secret")
    await_traffic(start_each(programs, NAMED_DEVICES)[0])


def test_the_names_load(programs: Programs) -> None:
    assert programs.run("fmq", "directory", "load", write("names.toml", NAMES)).stdout == "names loaded: 3\n"


def test_a_sampler_with_no_peer_swaps(programs: Programs) -> None:
    (sampler,) = start_each(programs, SWAP)
    eventually(lambda: any(it.stat().st_size for it in Path("swap").rglob("*.fmqr")))
    sampler.signal(signal.SIGTERM)
    sampler.wait()


def test_a_late_subscriber_replays(programs: Programs) -> None:
    record, subscribe = commands(REPLAY_MERGE)
    channel = "data:type=pub,method=bind,address=tcp://127.0.0.1:5555,sequence=on"
    programs.start("fairmq-bsampler", "--msg-size", 8, "--msg-rate", 100, "--channel-config", channel)
    await_traffic(programs.start(*record))
    programs.start(*subscribe).expect(r"(?s)reads the recording.*has joined the live stream")


def test_a_tree_is_built_by_hand_and_gets_a_level(programs: Programs) -> None:
    sink = start_each(programs, TREE)[2]
    await_traffic(sink)
    up = "data-in:type=sub,method=connect,address=name://relays/,parent=any"
    down = "data-out:type=pub,method=bind,address=name://lower/c"
    programs.start("fmq", "relay", "--id", "c", "--channel-config", up, down)
    programs.run("sh", "-ec", TREE_MOVE)
    eventually(
        lambda: 'device="sink",channel="data[0]",figure="level"} 4' in programs.run("fmq", "metrics", "--once").stdout
    )
