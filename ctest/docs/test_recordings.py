"""The commands and the Python code of docs/streams.md, on one recording."""

import signal

from manual import await_traffic, commands, take

from fmq_testing import Programs, eventually

COMMANDS = take("docs/streams.md", "fmq inspect --verify")
READING = take("docs/streams.md", "fmq.Recording")


def test_a_stream_is_recorded_replayed_and_read(programs: Programs) -> None:
    record, inspect, replay = commands(COMMANDS)
    channel = "data:type=pub,method=bind,address=tcp://127.0.0.1:5555"
    programs.start("fairmq-bsampler", "--msg-size", 8, "--msg-rate", 2000, "--channel-config", channel)
    recorder = programs.start(*record)
    eventually(lambda: programs.run("fmq", "inspect", "--list", "run42", status=None).stdout.count("\n") > 1300)
    recorder.signal(signal.SIGINT)
    recorder.wait()
    programs.run(*inspect)
    assert programs.run("python3", "-c", "import fmq\n" + READING).stdout.count(" [8]\n") > 50
    programs.start(*replay)
    await_traffic(programs.start("fairmq-sink", "--channel-config", "data:type=pull,method=connect,address=ipc://data"))
