"""Each example in C must end by itself and print its expected.txt."""

import shutil
from pathlib import Path

from fmq_testing import BUILD, PROJECT, Programs, check_example, eventually


def test_one_to_one(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/1-1/topology.toml", transport)


def test_one_to_n_to_one(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/1-n-1/topology.toml", transport)


def test_req_rep(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/req-rep/topology.toml", transport)


def test_multipart(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/multipart/topology.toml", transport)


def test_copypush(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/copypush/topology.toml", transport)


def test_multiple_channels(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/multiple-channels/topology.toml", transport)


def test_multiple_transports(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/multiple-transports/topology.toml", transport)


def test_region(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/region/topology.toml", transport)


def test_n_to_m(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/n-m/topology.toml", transport)


def test_n_to_m_pair(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/n-m/pair.toml", transport)


def test_custom_controller(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/custom-controller/topology.toml", transport)


def test_dds(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/dds/topology.toml", transport)


def test_qc(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/qc/topology.toml", transport)


def test_destinations(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/destinations/topology.toml", transport)


def test_record(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-c/record/topology.toml", transport)


def test_builtin_devices(programs: Programs, transport: str) -> None:
    shutil.copy(PROJECT / "examples-c/builtin-devices/topology.toml", ".")
    programs.run("fmq", "run", "topology.toml", "--transport", transport)
    assert [Path(f"sink-{index}.dat").read_bytes() for index in (0, 1)] == [bytes(20000)] * 2


def test_readout(programs: Programs, transport: str) -> None:
    file = BUILD / "examples-c/readout/topology.toml"
    run = programs.run("fmq", "run", file, "--transport", transport, "--set", "size=100000001")
    assert "receiver | 100000001 bytes arrived" in run.stdout


def test_qc_is_switched_off_in_mid_run(programs: Programs) -> None:
    run = programs.start("fmq", "run", BUILD / "examples-c/qc/topology.toml", "--set", "texts=100000")
    run.expect("Hello 2")
    programs.run("fmq", "ctl", "--device", "dispatcher", "set", "qc=false")
    at_switch = run.stdout.count("Hello")
    eventually(lambda: run.stdout.count("Hello") > at_switch + 20)
    programs.run("fmq", "ctl", "stop")
    assert 2 <= int(run.wait().expect(r"0 of (\d+) messages")[1]) < run.stdout.count("Hello") - 5
