"""TLS, passwords and prefixes."""

from collections.abc import Callable

import pytest
from nodes import Site, passes

from etcd import Authority, Etcd
from fmq_testing import eventually, write

pytest_plugins = ["nodes"]

PASSWORD = "s3cret: with a colon"


def works(site: Site, env: dict[str, str]) -> None:
    name = f"store{len(site.nodes)}"
    passes(site.node("push", env=env).connect(name), site.node("pull", env=env).bind(name))
    assert f"name://{name} " in site.admin("list", env=env)


def is_refused(site: Site, env: dict[str, str], cause: str) -> None:
    node = site.node("pull", env=env)
    for text in (node.ask("attach @name://a"), node.ask("attach +name://a"), site.admin("list", env=env, status=2)):
        assert cause in text
        assert "s3cret" not in text + node.process.output


def test_tls_checks_the_server(site: Site, start_etcd: Callable[..., Etcd], monkeypatch: pytest.MonkeyPatch) -> None:
    authority = Authority()
    monkeypatch.setenv("FMQ_DIRECTORY", start_etcd(authority=authority).url)
    trusting = {"ETCDCTL_CACERT": authority.certificate}
    works(site, trusting)
    # This stands for the system's roots.
    works(site, {"SSL_CERT_FILE": authority.certificate})
    is_refused(site, {}, "ETCDCTL_CACERT must vouch for this host")
    is_refused(site, {"ETCDCTL_CACERT": Authority().certificate}, "invalid peer certificate")
    is_refused(site, {**trusting, "FMQ_DIRECTORY": "etcds://localhost:2379"}, 'not valid for name "localhost"')
    is_refused(site, {"ETCDCTL_CACERT": "missing"}, "cannot read the file of ETCDCTL_CACERT")
    is_refused(site, {"ETCDCTL_CACERT": str(write("empty", ""))}, "holds no certificate")
    assert "use etcds://" in site.admin("list", "--directory", "etcd://127.0.0.1:2379", status=1)


def test_client_certificates(site: Site, start_etcd: Callable[..., Etcd], monkeypatch: pytest.MonkeyPatch) -> None:
    def showing(pair: tuple[str, str]) -> dict[str, str]:
        return {"ETCDCTL_CERT": pair[0], "ETCDCTL_KEY": pair[1]}

    authority = Authority()
    etcd = start_etcd(authority=authority, flags=["--client-cert-auth", f"--trusted-ca-file={authority.certificate}"])
    monkeypatch.setenv("FMQ_DIRECTORY", etcd.url)
    monkeypatch.setenv("ETCDCTL_CACERT", authority.certificate)
    plain, named = authority.issue("/O=daq"), authority.issue("/CN=daq")
    works(site, showing(plain))
    works(site, showing(named))
    is_refused(site, {}, "check ETCDCTL_CERT and ETCDCTL_KEY")
    is_refused(site, showing(Authority().issue("/O=daq")), "check ETCDCTL_CERT and ETCDCTL_KEY")
    is_refused(site, showing((plain[0], named[1])), "ETCDCTL_KEY is no usable key for ETCDCTL_CERT")
    is_refused(site, {"ETCDCTL_CERT": plain[0]}, "set both")

    etcd.require_login("daq", PASSWORD)
    login = {"ETCDCTL_USER": f"daq:{PASSWORD}"}
    works(site, showing(plain) | login)
    is_refused(site, showing(named) | login, "use a certificate with no CN")


def test_passwords(site: Site, start_etcd: Callable[..., Etcd], monkeypatch: pytest.MonkeyPatch) -> None:
    etcd = start_etcd()
    monkeypatch.setenv("FMQ_DIRECTORY", etcd.url)
    login = {"ETCDCTL_USER": "daq", "ETCDCTL_PASSWORD": PASSWORD}
    early = site.node("pull", env=login).bind("early")
    etcd.require_login("daq", PASSWORD)
    works(site, login)
    works(site, {"ETCDCTL_USER": f"daq:{PASSWORD}"})
    works(site, {"ETCDCTL_USER": "daq", "FMQ_ETCD_PASSWORD_FILE": str(write("password", f"{PASSWORD}\r\n"))})
    early.bind("later")
    is_refused(site, {}, "set ETCDCTL_USER")
    is_refused(site, {"ETCDCTL_USER": "daq"}, "ETCDCTL_USER has no password")
    is_refused(site, {"ETCDCTL_USER": "daq:s3cret"}, "authentication failed")
    is_refused(site, {**login, "FMQ_DIRECTORY": f"{etcd.url}/other"}, "permission denied")
    assert not [node for node in site.nodes if "s3cret" in node.process.output]


def test_a_token_that_has_ended_is_replaced(
    site: Site, start_etcd: Callable[..., Etcd], monkeypatch: pytest.MonkeyPatch
) -> None:
    etcd = start_etcd()
    etcd.require_login("daq", PASSWORD)
    monkeypatch.setenv("FMQ_DIRECTORY", etcd.url)
    monkeypatch.setenv("ETCDCTL_USER", f"daq:{PASSWORD}")
    sender, receiver = site.node("push").connect("store"), site.node("pull").bind("first")
    # This ends the user's tokens, as five idle minutes would.
    etcd.ctl("user", "delete", "daq")
    etcd.ctl("user", "add", "daq", f"--new-user-password={PASSWORD}")
    # No more than a device needs.
    etcd.ctl("role", "add", "device")
    for access, prefix in (("read", "/fmq/"), ("readwrite", "/fmq/holders/"), ("readwrite", "/fmq/alive/")):
        etcd.ctl("role", "grant-permission", "device", access, prefix, "--prefix")
    etcd.ctl("user", "grant-role", "daq", "device")
    passes(sender, receiver.bind("store"))
    etcd.kill()
    etcd.start()
    receiver.stop()
    successor = site.node("pull").bind("store")
    eventually(successor.peers)
    passes(sender, successor)
    assert "permission denied" in site.admin("set", "store", status=2)


def test_prefixes_are_separate_and_proxies_are_ignored(site: Site, start_etcd: Callable[..., Etcd]) -> None:
    etcd = start_etcd()
    proxies = dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY"], "http://127.0.0.1:1")
    for prefix in ("", "/lab"):
        site.node("pull", env=proxies, directory=etcd.url + prefix).bind("store")
    keys = etcd.ctl("get", "/", "--prefix", "--keys-only").split()
    assert keys == ["/fmq/alive/store", "/fmq/holders/store", "/lab/alive/store", "/lab/holders/store"]
    is_refused(site, {"FMQ_DIRECTORY": "etcd://127.0.0.1:2380"}, "it has no JSON gateway")
    assert "use etcd://" in site.admin("list", "--directory", "etcds://127.0.0.1:2379", status=None)
