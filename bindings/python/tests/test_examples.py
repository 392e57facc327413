"""The examples, and the code in docs/python.md, do what they say."""

import random
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import pytest
from header import PACKAGE, PROJECT
from support import LONG, Script, finish, only_shmem

GUIDE = (PROJECT / "docs/python.md").read_text()


def source(example: str) -> str:
    return (PACKAGE / "examples" / example).read_text()


@only_shmem
@pytest.mark.parametrize(
    ("example", "expected"),
    [
        ("hello.py", "hello through shmem\nhello through zeromq\n"),
        ("readout.py", "1000 of 1000 events came intact through 8 blocks\n"),
    ],
)
def test_an_example_prints(script: Script, example: str, expected: str) -> None:
    assert script.run(source(example)) == (expected, "")


@only_shmem
def test_the_chain_carries_a_file(script: Script, tmp_path: Path) -> None:
    data = random.randbytes(3_000_001)
    (tmp_path / "in").write_bytes(data)
    assert script.run(source("carry.py"), f"{tmp_path}/in", f"{tmp_path}/out") == ("", "")
    assert (tmp_path / "out").read_bytes() == data


@only_shmem
def test_the_monitor_draws_what_the_digitizer_sends(script: Script, session: str, address: str, tmp_path: Path) -> None:
    flags = ["--transport", "shmem", "--session", session, "--control", "static", "--frames", "50", "--channel-config"]
    channel, picture = f"name=adc,address={address}", tmp_path / "adc.png"
    monitor = script.start(
        source("monitor.py"), *flags, f"{channel},type=pull,method=connect", "--picture", str(picture)
    )
    script.run(source("digitizer.py"), *flags, f"{channel},type=push,method=bind")
    assert re.search(r"1000000 samples, with the pedestal at (19|20)\d\n", finish(monitor)[0])
    pixels = matplotlib.image.imread(picture)
    is_blue = pixels[..., 2] - pixels[..., 0] > 0.3
    assert 0.1 < is_blue.mean() < 0.7


@only_shmem
def test_the_guide(script: Script, session: str) -> None:
    """Its blocks run as one program, and each `print` must give what its comment says."""
    code = "\n".join(re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL))
    code = code.replace("run42", session).replace("ipc://@", f"ipc://@{session}")
    expected = re.findall(r"print\(.*\)  # (.*)", code)
    output, errors = script.run(code, "--control", "static", "--severity", "error", "--rate", "100")
    assert len(expected) > 8
    assert (output.splitlines(), errors) == (expected, "")


def test_the_stubs_match_the_module(tmp_path: Path) -> None:
    allowed = tmp_path / "allowed"
    # Buffers have these methods only from Python 3.12 on, and the aliases are for type checkers.
    allowed.write_text(r"fmq\._fmq\.((Message|Region)\.__(release_)?buffer__|Data|Sendable|__all__)")
    command = [sys.executable, "-m", "mypy.stubtest", "fmq._fmq", "--allowlist", str(allowed)]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=3 * LONG)
