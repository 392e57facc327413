"""`fmq directory`, and what loaded names change."""

import json
from pathlib import Path

import pytest
from nodes import Site, passes

from fmq_testing import Programs, write

pytest_plugins = ["nodes"]

NAMES = """
    [names]
    "tpc/data" = "tcp://127.0.0.1:5001"
    store = ""
    "relays/" = ""
"""


def test_names_are_loaded_listed_changed_and_removed(site: Site, store: str) -> None:
    assert site.admin("load", str(write("names.toml", NAMES))) == "names loaded: 3\n"
    assert site.entries()["tpc/data"] == {
        "name": "tpc/data",
        "state": "offline",
        "address": None,
        "loaded": True,
        "fixed_address": "tcp://127.0.0.1:5001",
        "holder": None,
    }
    assert json.loads(site.admin("set", "name://a%20b", "ipc://x", "--json")) == {"loaded": ["a b"]}
    assert site.admin("list", "a").split("\n")[1].split() == ["name://a%20b", "offline", "-", "ipc://x", "-"]
    assert 'did you mean "store"?' in site.admin("remove", "a b", "stor", status=2)
    assert json.loads(site.admin("remove", "store", "--json")) == {"removed": ["store"]}
    assert set(site.entries()) == {"a b", "relays/", "tpc/data"}
    site.admin("load", "names.toml", "--replace")
    assert set(site.entries()) == {"store", "relays/", "tpc/data"}


def test_many_names_load_at_once(site: Site, store: str) -> None:
    site.admin("load", str(write("names.toml", "[names]\n" + "".join(f'n{it} = ""\n' for it in range(300)))))
    assert len(site.entries()) == 300


def test_an_unknown_name_is_an_error_once_names_are_loaded(site: Site, store: str) -> None:
    early = site.node("pull").bind("early")
    site.admin("load", str(write("names.toml", NAMES)))
    sender = site.node("push")
    for method in "+@":
        assert 'unknown name "tpc/dta"; did you mean "tpc/data"?' in sender.ask(f"attach {method}name://tpc/dta")
    assert "see `fmq directory list`" in sender.ask("attach +name://nothing/alike")
    # Known and offline, under a loaded prefix, a run's own, and alive.
    for name in ("store", "relays/top/7", "run/one/7"):
        waiting = site.node("push").connect(name)
        waiting.send(range(10))
        site.node("pull").bind(name).expect(range(10))
    passes(sender.connect("early"), early)
    assert "it goes when that stops" in site.admin("remove", "early", status=1)


def test_a_device_with_an_unknown_name_fails(site: Site, programs: Programs) -> None:
    site.admin("set", "store")
    channel = "name=data,type=pull,method=connect,address=name://stoer"
    sink = programs.run("fairmq-sink", "--id", "sink", "--control", "static", "--channel-config", channel, status=None)
    assert sink.popen.returncode != 0
    assert 'unknown name "stoer"; did you mean "store"?' in sink.output


def test_a_file_with_mistakes_loads_nothing(site: Site) -> None:
    write("bad.toml", '[names]\ngood = ""\na.b = ""\nc = 5\nd = "inproc://x"\n"e/" = "ipc://x"\nf = "host:1"\n')
    lines = site.admin("load", "bad.toml", status=2).splitlines()
    causes = ["in quotes", "needs an address", "cannot stand for", "ends in /", "must start with tcp://"]
    assert lines[0] == "fmq: nothing was loaded:"
    for number, (line, cause) in enumerate(zip(lines[1:], causes, strict=True), start=3):
        assert line.startswith(f"bad.toml:{number}: ")
        assert cause in line
    write("twice.toml", '[names]\na = ""\na = ""\n')
    assert "twice.toml:3: duplicate key" in site.admin("load", "twice.toml", status=2)
    assert site.entries() == {}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_loads(site: Site, encoding: str) -> None:
    Path("names.toml").write_text('[names]\n"größe" = ""\n', encoding=encoding, newline="\r\n")
    site.admin("load", "names.toml")
    assert set(site.entries()) == {"größe"}


@pytest.mark.parametrize(
    ("record", "cause"), [('{"format": 2, "name": "store"}', "it has format 2"), ('{"format": 1', "it is damaged")]
)
def test_an_unreadable_record_is_named_and_spoils_no_other(
    site: Site, monkeypatch: pytest.MonkeyPatch, record: str, cause: str
) -> None:
    monkeypatch.setenv("FMQ_DIRECTORY", "names")
    site.admin("load", str(write("names.toml", NAMES)))
    file = next(Path("names/names").glob("store-*"))
    assert json.loads(file.read_text())["format"] == 1
    file.write_text(record)
    sender = site.node("push")
    assert f"{file}: {cause}" in sender.ask("attach +name://store")
    passes(sender.connect("tpc/data"), site.node("pull").bind("tpc/data"))
    listed = site.admin("list", status=1)
    assert "name://tpc/data" in listed
    assert f"{file}: {cause}" in listed
    site.admin("remove", "store")
    assert "store" not in site.entries()


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("consul://127.0.0.1:1", 'unknown scheme "consul"'),
        ("etcd://", "is not a host and a port"),
        ("etcd://127.0.0.1:99999", "outside the range"),
        ("etcd://127.0.0.1:1,etcd://127.0.0.1:2", "give the scheme only once"),
        ("etcd://me:secret@127.0.0.1:1", "set ETCDCTL_USER"),
        ("file", "Not a directory"),
    ],
)
def test_a_wrong_location_is_an_error(site: Site, location: str, cause: str) -> None:
    write("file", "")
    answers = [site.node("pull", directory=location).ask(f"attach {method}name://store") for method in "@+"]
    for text in (*answers, site.admin("list", "--directory", location, status=2)):
        assert cause in text
        assert "secret" not in text
