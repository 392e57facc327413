"""Runs on three hosts, which are the nodes of a real Slurm."""

import os
import shutil
import signal
import socket
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from casting import ACTOR, actor, await_input, counts, device, link, logged_actor, logged_counts, pid_of, topology

from etcd import Etcd
from fmq_testing import BUILD, PROJECT, Process, Programs, eventually, kill, pids_of, write
from hosts import OWN_IP, Host

# Where scripts/setup.sh unpacks it, unless it is installed.
SLURM = PROJECT / ".tools/slurm/usr"
CHAIN = link("source.out", "worker.in") + link("worker.out", "sink.in")


class Cluster:
    def __init__(self, programs: Programs, hosts: list[Host]) -> None:
        self.programs, self.hosts = programs, hosts

    def run(self, *arguments: str) -> Process:
        """Starts fmq run in an allocation of all nodes, on a host that is none of them."""
        return self.programs.start("salloc", "--nodes=3", "fmq", "run", *arguments)

    def is_clean(self) -> bool:
        folders = [folder for host in self.hosts for folder in (host.shm, *host.shm.parent.glob("run/*"))]
        files = [path for folder in folders for path in folder.iterdir()] + list(Path().glob(".fmq*"))
        return not (files or pids_of("actor") or pids_of("fmq"))


@pytest.fixture
def cluster(programs: Programs, add_host: Callable[[], Host], monkeypatch: pytest.MonkeyPatch) -> Iterator[Cluster]:
    hosts, state = [add_host() for _ in range(3)], Path("slurm").absolute()
    nodes = "\n".join(f"NodeName={host.name} NodeAddr={host.ip} CPUs=1" for host in hosts)
    # srun passes the environment on, and these hosts differ only by it.
    prolog = write(
        "slurm/prolog", '#!/bin/sh\necho "export FMQ_RUNTIME_DIR=/run/fmq-hosts/${SLURMD_NODENAME#host}/run"'
    )
    settings = f"""
        ClusterName=test
        SlurmctldHost={socket.gethostname().split(".")[0]}({OWN_IP})
        SlurmUser=root
        AuthInfo=socket={state}/munge
        StateSaveLocation={state}
        SlurmdSpoolDir={state}/%n
        SlurmctldPidFile={state}/controller.pid
        SlurmdPidFile={state}/%n.pid
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none
        SlurmdParameters=config_overrides
        TaskProlog={prolog}
        ReturnToService=2
        MessageTimeout=60
        PartitionName=all Nodes=ALL Default=YES
        """
    monkeypatch.setenv("SLURM_CONF", str(write("slurm/slurm.conf", settings + nodes + "\n")))
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{SLURM}/bin:{SLURM}/sbin")
    (state / "key").write_bytes(os.urandom(32))
    files = {"socket": "munge", "key-file": "key", "pid-file": "munge.pid", "seed-file": "seed"}
    daemons = [programs.start("munged", "--foreground", "--force", *(f"--{k}={state}/{v}" for k, v in files.items()))]
    eventually((state / "munge").exists)
    daemons.append(programs.start("slurmctld", "-D"))
    daemons[-1].expect("Running as primary controller")
    daemons += [programs.start(*host.prefix, "slurmd", "-D", "-d", shutil.which("slurmstepd") or "") for host in hosts]
    eventually(lambda: programs.run("sinfo", "-h", "-o", "%D %t", status=None).stdout == "3 idle\n")
    yield Cluster(programs, hosts)
    for daemon in daemons:
        daemon.signal(signal.SIGKILL)


def test_a_batch_job_places_devices_on_its_nodes(cluster: Cluster) -> None:
    placed = write("placed", f'#!/bin/sh\necho "on $(hostname) in step ${{SLURM_STEP_ID+yes}}"; exec "{ACTOR}" "$@"')
    file = topology(
        device("source", placed, "--count", 1000),
        device("worker", placed, count=4, host=[1, 2]),
        device("sink", placed, host="host3"),
        CHAIN,
    )
    cluster.programs.run("sbatch", "--nodes=3", "--output=log", f"--wrap=fmq run {file}; echo status $?")
    eventually(lambda: Path("log").exists() and "status" in Path("log").read_text())
    log = Path("log").read_text()
    assert log.endswith("status 0\n"), log
    assert counts(log, "sink")[0] == 1000
    for name, host in [("source", 1), ("worker-0", 2), ("worker-1", 3), ("worker-2", 2), ("sink", 3)]:
        assert f"{name:8} | on host{host} in step yes" in log
    assert cluster.is_clean()


def test_n_to_m_across_three_hosts_through_etcd(cluster: Cluster, start_etcd: Callable[..., Etcd]) -> None:
    etcd, example = start_etcd(ip=OWN_IP), BUILD / "examples-c/n-m"
    text = (example / "topology.toml").read_text().replace('"./', f'"{example}/')
    text = text.replace("count = 3", "count = 3\nhost = [0, 1, 2]").replace("count = 4", "count = 4\nhost = [2, 1]")
    run = cluster.run(str(write("n-m.toml", text)), "--directory", etcd.url).wait()
    assert run.stdout.count("built 3 timeframes of 3 pieces") == 4
    assert '"revision":1,' not in etcd.ctl("get", "", "--prefix", "--write-out=json")
    assert cluster.is_clean()


def test_a_binder_returns_and_the_run_is_watched_from_outside(cluster: Cluster) -> None:
    worker = actor("worker", host=1, restart="on-failure")
    run = cluster.run(topology(actor("source", "--rate 200"), worker, actor("sink", host=2), CHAIN))
    run.expect("is RUNNING")
    kill(pid_of("worker"))
    run.expect("worker on host2 failed: it was ended by SIGKILL")
    await_input(run, "worker")
    assert cluster.programs.run("fmq", "status").stdout.count("RUNNING") >= 3
    assert "200" in cluster.programs.run("fmq", "ctl", "--device", "source", "get", "rate").stdout
    cluster.programs.run("fmq", "ctl", "stop")
    assert 0 < counts(run.wait().stdout, "worker")[1] <= counts(run.stdout, "sink")[0]
    assert cluster.is_clean()


def test_devices_on_all_nodes_drain_when_fmq_run_is_killed(cluster: Cluster) -> None:
    worker = actor("worker", "--pause-us 1000", host=1)
    file = topology(logged_actor("source", "--rate 2000"), worker, logged_actor("sink", host=2), CHAIN)
    # The allocation outlives fmq run.
    run = cluster.programs.start("salloc", "--nodes=3", "sh", "-c", f"fmq run {file} & echo pid $!; sleep 100")
    await_input(run, "worker")
    kill(int(run.expect(r"^pid (\d+)")[1]))
    eventually(cluster.is_clean)
    sent, received = logged_counts("source")[1], logged_counts("sink")[0]
    assert sent == received > 0


def test_a_host_outside_the_allocation_is_named(cluster: Cluster) -> None:
    run = cluster.run(topology(actor("a", host=3), actor("b", host="hots2"))).wait(2)
    assert "t.toml:1: there is no node 3: the allocation has 3 nodes" in run.stderr
    assert 't.toml:4: hots2 is not in the allocation; did you mean "host2"?' in run.stderr
