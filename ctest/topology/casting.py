"""Writes topologies of actor.c, and reads what the actors say."""

import json
import re
from pathlib import Path
from typing import Any

from fmq_testing import BUILD, Process, Programs, Word, eventually, pids_of, runtime_files, shm_files

ACTOR = str(BUILD / "ctest/topology/actor")


def keys(**values: Any) -> str:
    return "".join(f"{key.replace('_', '-')} = {json.dumps(value)}\n" for key, value in values.items())


def device(name: str, *command: Word, **values: Any) -> str:
    return f"[device.{json.dumps(name)}]\n" + keys(command=[str(word) for word in command], **values)


def actor(name: str, flags: str = "", **values: Any) -> str:
    return device(name, ACTOR, *flags.split(), **values)


def logged_actor(name: str, flags: str = "", **values: Any) -> str:
    """Its output goes to a file, and so outlasts the run."""
    return device(name, "sh", "-c", 'exec "$@" >"$0.out"', "{id}", ACTOR, *flags.split(), **values)


def logged_counts(name: str) -> tuple[int, int]:
    return counts(re.sub(r"(?m)^", f"{name} | ", Path(f"{name}.out").read_text()), name)


def link(source: str, target: str, pattern: str = "push-pull", **values: Any) -> str:
    return "[[link]]\n" + keys(**{"from": source, "to": target}, pattern=pattern, **values)


def topology(*parts: str) -> str:
    Path("t.toml").write_text("".join(parts))
    return "t.toml"


def counts(output: str, name: str) -> tuple[int, int]:
    """What all instances of a device have received and sent."""
    lines = re.findall(rf"^{name}(?:-\d+)? +\| received (\d+), sent (\d+)", output, re.MULTILINE)
    assert lines, f"{name} has not come to the end of its run"
    return sum(int(received) for received, _ in lines), sum(int(sent) for _, sent in lines)


def start(programs: Programs, *arguments: Word, **options: Any) -> Process:
    """Returns once the run is RUNNING."""
    run = programs.start("fmq", "run", *arguments, **options)
    run.expect("is RUNNING")
    return run


def await_input(run: Process, id: str) -> None:
    """Waits for a new rate line that shows some."""
    seen = len(run.stdout)
    eventually(lambda: re.search(rf"{id} .* in: [1-9]", run.stdout[seen:]))


def pid_of(id: str) -> int:
    (pid,) = [it for it in pids_of("actor") if f"\0--id\0{id}\0" in Path(f"/proc/{it}/cmdline").read_text()]
    return pid


def is_all_gone() -> bool:
    left = [*pids_of("actor"), *pids_of("fmq"), *shm_files(), *runtime_files()]
    print("left:", left)
    return not left
