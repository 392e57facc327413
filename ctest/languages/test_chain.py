"""The example with a device in each of the four languages."""

from fmq_testing import Programs, check_example


def test_all_four_run_from_one_file(programs: Programs, transport: str) -> None:
    check_example(programs, "examples-languages/topology.toml", transport)
