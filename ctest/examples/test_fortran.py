"""The Fortran example, in which a plain program feeds a device."""

from fmq_testing import Programs, check_example


def test_readout(programs: Programs, transport: str) -> None:
    check_example(programs, "bindings/fortran/examples/topology.toml", transport)
