"""The binding keeps up with fmq.h."""

import re
from enum import Enum
from fnmatch import fnmatch

import pytest
from header import CONSTANTS, FUNCTIONS, PACKAGE

import fmq
from fmq import _constants, _errors

SOURCES = "".join(re.sub(r"//.*", "", it.read_text()) for it in (PACKAGE / "src").rglob("*.rs"))
CALLED = set(re.findall(r"fmq_\w+", SOURCES)) & FUNCTIONS


def excuses() -> list[str]:
    """The first column of the table in not-bound.md."""
    rows = re.findall(r"^\| (`.*?) \| \S", (PACKAGE / "not-bound.md").read_text(), re.MULTILINE)
    return re.findall(r"`(.*?)`", " ".join(rows))


def test_each_function_is_called_or_has_a_reason() -> None:
    assert "fmq_channel_send" in CALLED
    patterns = excuses()
    forgotten = [name for name in FUNCTIONS - CALLED if not any(fnmatch(name, it) for it in patterns)]
    assert not forgotten, "bind these, or add them to bindings/python/not-bound.md"


def test_no_reason_is_stale() -> None:
    assert not [it for it in excuses() if not any(fnmatch(name, it) for name in FUNCTIONS - CALLED)]


@pytest.mark.parametrize(
    ("prefix", "members"),
    [
        ("COUNTER", _constants.Counter),
        ("EVENT", fmq.Event),
        ("NOTICE", fmq.NoticeKind),
        ("OPTION", fmq.Option),
        ("REGION", fmq.RegionChange),
        ("SEVERITY", _constants.Severity),
        ("STAGE", _constants.Stage),
        ("STATE", fmq.State),
        ("TRANSITION", fmq.Transition),
    ],
)
def test_constants_are_the_headers(prefix: str, members: type[Enum]) -> None:
    assert {f"FMQ_{prefix}_{it.name}": it.value for it in members}.items() <= CONSTANTS.items()


def test_each_error_has_its_exception() -> None:
    general = {"FMQ_ERROR_CALLBACK": "Error", "FMQ_ERROR_INTERNAL": "Error", "FMQ_ERROR_SYSTEM": "SystemCallError"}
    for name in (it for it in CONSTANTS if it.startswith("FMQ_ERROR_")):
        expected = general.get(name, name.removeprefix("FMQ_ERROR_").title().replace("_", "") + "Error")
        assert _errors.class_of(CONSTANTS[name]) is getattr(fmq, expected)


def test_the_package_has_the_version_of_the_library() -> None:
    assert f'\nversion = "{fmq.__version__}"\n' in (PACKAGE / "Cargo.toml").read_text()


def test_everything_public_has_a_docstring() -> None:
    for public in (getattr(fmq, name) for name in fmq.__all__):
        members = [getattr(public, name) for name in dir(public) if not name.startswith("_")]
        assert not [it for it in [public, *members] if "fmq" in repr(it) and callable(it) and not it.__doc__]
