"""The two devices among the Python examples."""

from pathlib import Path

from fmq_testing import PROJECT, Programs


def test_the_monitor_gets_every_frame(programs: Programs, scratch: Path) -> None:
    file, picture = PROJECT / "bindings/python/examples/topology.toml", scratch / "adc.png"
    run = programs.run("fmq", "run", file, "--set", "frames=50", "--set", f"picture={picture}")
    assert "1000000 samples" in run.stdout
    assert picture.read_bytes().startswith(b"\x89PNG")
