"""Fixtures. Each test has a session and addresses of its own."""

import uuid
from collections.abc import Iterator
from pathlib import Path

import pytest
from support import Link, Script

import fmq


@pytest.fixture(params=["shmem", "zeromq"])
def kind(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def session() -> Iterator[str]:
    name = f"fmq-python-{uuid.uuid4().hex}"
    yield name
    fmq.Session(name).remove(force=True)


@pytest.fixture
def address(session: str) -> str:
    return f"ipc://@{session}"


@pytest.fixture
def transport(kind: str, session: str) -> Iterator[fmq.Transport]:
    with fmq.Transport(kind, session=session, shm_segment_size="16MiB") as transport:
        yield transport


@pytest.fixture
def link(transport: fmq.Transport, address: str) -> Link:
    return Link.open(transport, address)


@pytest.fixture
def script(kind: str, session: str, address: str, tmp_path: Path) -> Iterator[Script]:
    with Script(tmp_path, KIND=kind, SESSION=session, ADDRESS=address) as script:
        yield script
