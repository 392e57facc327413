"""Devices, their options and their control."""

import json
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from support import LONG, Script, eventually, finish, only_zeromq, read_until

import fmq
from fmq import State, Transition

STAGES = ["init", "channels_created", "bind", "connect", "init_task", "pre_run", "conditional_run", "run"]
STAGES += ["post_run", "reset_task", "reset"]

SINK = """
    class Sink(fmq.Device):
        def __init__(self):
            self.add_option("label", str, "nobody", "Who is greeted.")
            self.expect_channel("data")
            self.set_version("4.5")
            self.on_data("data", self.show)

        def show(self, message, index):
            self.log.debug("details")
            self.log.info("%s got %s", self.config["label"], bytes(message))
            return 1 / len(message) < 1

        def reset(self):
            print("was reset")

    sys.exit(Sink().main())
"""


@pytest.fixture
def flags(kind: str, session: str) -> list[str]:
    return ["--id", "device", "--transport", kind, "--session", session, "--shm-segment-size", "16MiB"]


def channel_config(socket_type: str, method: str, address: str, name: str = "data") -> list[str]:
    return ["--channel-config", f"name={name},type={socket_type},method={method},address={address}"]


def test_the_stages_come_in_order(flags: list[str]) -> None:
    called: list[str] = []
    device = fmq.Device()

    def note(stage: str) -> bool:
        called.append(stage)
        return called.count(stage) < 3

    for stage in STAGES:
        setattr(device, stage, partial(note, stage))
    assert device.main([*flags, "--control", "static"]) == 0
    assert called == [*STAGES[:6], "conditional_run", "conditional_run", *STAGES[6:]]
    with pytest.raises(fmq.StateError, match="only once"):
        device.main([])


@only_zeromq
def test_options_have_their_types(flags: list[str]) -> None:
    device = fmq.Device()
    options: dict[str, Any] = {"on": bool, "count": int, "gain": float, "files": list, "size": fmq.Option.BYTES}
    for name, kind in options.items():
        device.add_option(name, kind)
    device.add_option("quiet", bool, False)
    with pytest.raises(TypeError, match="--where"):
        device.add_option("where", dict)
    given = shlex.split("--control static --on yes --count -3 --gain 2 --files a b --size 1KiB")
    assert device.main([*flags, *given]) == 0
    assert repr([device.config[name] for name in [*options, "quiet"]]) == "[True, -3, 2.0, ['a', 'b'], 1024, False]"
    assert device.config.is_given("on") and not device.config.is_given("quiet")


def test_a_program_takes_flags_and_json(
    script: Script, transport: fmq.Transport, flags: list[str], address: str, tmp_path: Path
) -> None:
    channels = [{"name": "data", "sockets": [{"type": "pull", "method": "connect", "address": address}]}]
    (tmp_path / "it.json").write_text(
        json.dumps({"fairMQOptions": {"devices": [{"id": "device", "channels": channels}]}})
    )
    process = script.start(SINK, *flags, "--control", "static", "--label", "you", "--mq-config", f"{tmp_path}/it.json")
    out = transport.channel("push", bind=address)
    out.send_many([b"hello", b"!"], LONG)
    output, errors = finish(process)
    assert "][INFO] you got b'hello'\n" in output and "][STATE] READY ---> RUNNING\n" in output
    assert "details" not in output and errors == ""


@only_zeromq
def test_a_program_answers_questions(script: Script) -> None:
    assert "Who is greeted." in script.run(SINK, "--help")[0]
    assert script.run(SINK, "--version")[0].startswith("script.py 4.5\n")
    assert "data" in script.run(SINK, "--control", "static", status=1)[0]


def test_an_exception_shows_its_traceback_and_means_error(
    script: Script, transport: fmq.Transport, flags: list[str], address: str
) -> None:
    process = script.start(SINK, *flags, "--severity", "debug", *channel_config("pull", "connect", address))
    out = transport.channel("push", bind=address)
    out.send(b"", LONG)
    output, errors = finish(process, status=1)
    assert "Traceback" in errors and "1 / len(message)" in errors
    assert "[DEBUG] details" in output and "RUNNING ---> ERROR" in output and "ZeroDivisionError" in output


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "q"])
def test_a_program_ends_in_order(script: Script, flags: list[str], address: str, how: str) -> None:
    process = script.start(SINK, *flags, *channel_config("pull", "bind", address))
    read_until(process, "---> RUNNING")
    if how == "q":
        print(how, file=process.stdin, flush=True)
    else:
        process.send_signal(getattr(signal, how))
    output, errors = finish(process)
    assert "was reset" in output and errors == ""


class Echo(fmq.Device):
    def init_task(self) -> None:
        self.on_parts("data", lambda parts, index: self.channel("data", index).send(parts[::-1]))


def drive(device: fmq.Device, *steps: tuple[Transition, State]) -> None:
    for transition, state in steps:
        device.change_state(transition, "test")
        device.wait_state(state, LONG)


START = [
    (Transition.INIT_DEVICE, State.INITIALIZING_DEVICE),
    (Transition.COMPLETE_INIT, State.INITIALIZED),
    (Transition.BIND, State.BOUND),
    (Transition.CONNECT, State.DEVICE_READY),
    (Transition.INIT_TASK, State.READY),
    (Transition.RUN, State.RUNNING),
]


def test_a_controller_runs_a_device_twice(transport: fmq.Transport, flags: list[str], address: str) -> None:
    device = Echo()
    states: list[State] = []
    transitions: list[Transition] = []
    device.config.add_channel("data", type="pair", method="bind", address=address)
    device.take_control("test")
    device.subscribe_states("test", states.append)
    device.subscribe_transitions("test", transitions.append)
    with ThreadPoolExecutor() as pool:
        status = pool.submit(device.main, flags)
        try:
            for _ in range(2):
                drive(device, *START)
                with transport.channel("pair", connect=address) as peer:
                    peer.send([b"a", b"b"])
                    assert [bytes(part) for part in peer.receive_parts(LONG)] == [b"b", b"a"]
                lent = device.channel("data")
                with pytest.raises(fmq.StateError, match="in use by its device"):
                    lent.send(b"from the wrong thread")
                with pytest.raises(fmq.NotFoundError, match=r"data\[1\]"):
                    device.channel("data", 1)
                device.move_to(State.IDLE)
                assert lent.closed and lent.transport.closed
            assert (device.controller, device.state) == ("test", State.IDLE)
        finally:
            device.change_state(Transition.END if device.state == State.IDLE else Transition.ERROR_FOUND)
        assert status.result(LONG) == 0
    assert states.count(State.RUNNING) == transitions.count(Transition.RUN) == 2
    device.release_control("test")
    assert device.controller is None


def test_a_state_change_ends_the_waits_of_all_threads(flags: list[str], address: str) -> None:
    class Waiting(fmq.Device):
        def run(self) -> None:
            self.wait_for(0.01)
            assert not self.should_stop
            with ThreadPoolExecutor() as pool:
                self.waits: list[Any] = [pool.submit(self.channel("data").receive), pool.submit(self.wait_for)]
                self.change_state(Transition.STOP)
            assert self.should_stop
            self.wait_for()
            raise AssertionError("the wait must not return")

    device = Waiting()
    assert device.main([*flags, "--control", "static", *channel_config("pull", "bind", address)]) == 0
    assert [type(wait.exception()) for wait in device.waits] == [fmq.Interrupted] * 2


@pytest.mark.filterwarnings("ignore:coroutine")
def test_an_async_callback_means_error(flags: list[str], caplog: pytest.LogCaptureFixture) -> None:
    class Mistaken(fmq.Device):
        async def run(self) -> None:  # type: ignore[override]
            pass

    assert Mistaken().main([*flags, "--control", "static"]) == 1
    eventually(lambda: "async def" in caplog.text)


def test_error_takes_back_what_was_lent(flags: list[str], address: str, caplog: pytest.LogCaptureFixture) -> None:
    class Failing(fmq.Device):
        def run(self) -> None:
            self.lent = self.channel("data")
            self.view = memoryview(self.transport().message(b"still here"))
            self.lent.receive(0)

    device = Failing()
    assert device.main([*flags, "--control", "static", *channel_config("pull", "bind", address)]) == 1
    assert device.state == State.ERROR
    eventually(lambda: "TimeoutError" in caplog.text)
    assert device.lent.closed and bytes(device.view) == b"still here"
    with pytest.raises(fmq.StateError, match="running device"):
        device.transport()


def test_config_is_a_mapping() -> None:
    values: dict[str, Any] = {"a.flag": True, "a.large": 1 << 63, "b": -1, "c": 0.5, "d": "2KiB", "e": ["x", "y"]}
    config = fmq.Config(values)
    assert repr(config) == f"fmq.Config({values})"
    assert list(config.copy("a.")) == ["a.flag", "a.large"] and config.get_bytes("d") == 2048
    changes: list[tuple[str, Any]] = []
    config.subscribe("test", lambda key, value: changes.append((key, value)))
    with pytest.raises(fmq.NotFoundError):
        config.merge({"b": 1, "missing": 2}, must_exist=True)
    config.merge({"b": 3})
    config.unsubscribe("test")
    config["b"] = 4
    config.mark_default("b")
    assert changes == [("b", 3)] and not config.is_given("b")
    assert config.pop("b") == 4 and "b" not in config
    with pytest.raises(TypeError, match="NoneType"):
        config["b"] = None  # type: ignore[assignment]


def test_config_describes_channels(tmp_path: Path) -> None:
    text = json.dumps({"fairMQOptions": {"devices": [{"id": "it", "channels": [{"name": "a", "sockets": [{}, {}]}]}]}})
    (tmp_path / "it.json").write_text(text.replace('"a"', '"b"'))
    config = fmq.Config()
    config.parse_json(text, "it")
    config.read_json(tmp_path / "it.json", "it")
    config.parse_channels("name=c,type=pull,method=bind")
    assert config.channels() == {"a": 2, "b": 2, "c": 1} and config["chans.c.0.type"] == "pull"
