"""Times how long `fmq run` takes to bring many devices to RUNNING, and to stop them again.

start_stop.py build-release/bin/fmq [--devices 20 200] [--repetitions 5]
"""

import argparse
import resource
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

# The source sends ten messages a second, so that the time is that of starting and stopping.
TOPOLOGY = """
[device.source]
command = ["fairmq-bsampler", "--msg-size", "1000", "--msg-rate", "10"]

[device.worker]
command = ["fairmq-proxy"]
count = {workers}

[device.sink]
command = ["fairmq-sink"]

[[link]]
from = "source.data"
to = "worker.data-in"
pattern = "push-pull"

[[link]]
from = "worker.data-out"
to = "sink.data"
pattern = "push-pull"
"""


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str]) -> tuple[float, float, float]:
    """Seconds from the command to RUNNING, from Ctrl-C to its exit, and of CPU in all its processes."""
    began, cpu = time.monotonic(), cpu_seconds()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
        assert run.stderr
        said = []
        for line in run.stderr:
            said.append(line)
            if "is RUNNING" in line:
                break
        running = time.monotonic()
        run.send_signal(signal.SIGINT)
        said += run.stderr.readlines()
    if run.returncode != 0:
        raise SystemExit("".join(said))
    return running - began, time.monotonic() - running, cpu_seconds() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fmq")
    parser.add_argument("--devices", type=int, nargs="+", default=[20, 200])
    parser.add_argument("--repetitions", type=int, default=5)
    arguments = parser.parse_args()
    print("| Transport | Devices | To RUNNING | To stop | CPU for each device |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "start-stop.toml")
        for transport in ("shmem", "zeromq"):
            for count in arguments.devices:
                file.write_text(TOPOLOGY.format(workers=count - 2))
                command = [arguments.fmq, "run", str(file), "--local", "--transport", transport]
                runs = [measure(command) for _ in range(arguments.repetitions)]
                start, stop, cpu = (statistics.median(column) for column in zip(*runs, strict=True))
                print(f"| {transport} | {count} | {start:.2f} s | {stop:.2f} s | {cpu / count * 1e3:.1f} ms |")


if __name__ == "__main__":
    main()
