"""The readout chain as `make demo` runs it: on the user's files, with mistakes, and cut short."""

import os
import random
import signal
from pathlib import Path

from fmq_testing import BUILD, Process, Programs, kill, pids_of, runtime_files, shm_files

PAYLOAD = (1 << 20) - 32
DEVICES = ("readout", "builder", "sender", "receiver")


def start(programs: Programs, source: str, target: str) -> Process:
    demo = BUILD / "examples-c/readout/demo.sh"
    return programs.start(demo, env={"INPUT": source, "OUTPUT": target}, process_group=0)


def fill(name: str, size: int) -> bytes:
    data = random.Random(size).randbytes(size)
    Path(name).write_bytes(data)
    return data


def test_files_of_any_length_arrive(programs: Programs) -> None:
    source, target = '-it\'s a "$file" * {id}', "--copy of `it`"
    for size in (30 * PAYLOAD + 1, 4 * PAYLOAD, PAYLOAD - 1, 1, 0):
        data = fill(source, size)
        start(programs, source, target).wait()
        assert Path(target).read_bytes() == data


def test_a_mistake_costs_no_file(programs: Programs) -> None:
    data = fill("data", 1000)
    os.link("data", "alias")
    assert '"missing" does not exist' in start(programs, "missing", "data").wait(2).stderr
    assert "is a folder" in start(programs, ".", "data").wait(2).stderr
    assert "same file" in start(programs, "data", "alias").wait(2).stderr
    assert "made-up data would replace it" in start(programs, "", "data").wait(2).stderr
    assert Path("data").read_bytes() == data


def test_an_unwritable_output_fails(programs: Programs) -> None:
    fill("data", 40 * PAYLOAD)
    assert 'nowhere/copy": No such file or directory' in start(programs, "data", "nowhere/copy").wait(1).output
    assert "No space left on device" in start(programs, "data", "/dev/full").wait(1).output


def start_endless(programs: Programs) -> Process:
    demo = start(programs, "/dev/zero", "")
    demo.expect("MB/s")
    return demo


def test_ctrl_c_ends_every_device(programs: Programs) -> None:
    demo = start_endless(programs)
    os.killpg(demo.pid, signal.SIGINT)
    assert "because of Ctrl-C" in demo.wait(1).stderr, "a copy that was cut short is no success"
    assert not any(map(pids_of, DEVICES))


def test_one_death_ends_every_device(programs: Programs) -> None:
    for index, device in enumerate(DEVICES):
        demo = start_endless(programs)
        kill(pids_of(device)[0], signal.SIGTERM if index % 2 else signal.SIGKILL)
        assert f"{device} failed" in demo.wait(1).stderr
        assert not any(map(pids_of, DEVICES))
        assert not shm_files() + runtime_files()
