"""Sends a message to a child process through each transport. It needs nothing but the package."""

import multiprocessing
import os

import fmq


def receive(kind: str, session: str) -> None:
    with fmq.Transport(kind, session=session) as transport:
        message = transport.channel("pull", connect=f"ipc://@{session}").receive(timeout=30)
        print(bytes(message).decode())


def main() -> None:
    session = f"hello-{os.getpid()}"
    for kind in ("shmem", "zeromq"):
        child = multiprocessing.Process(target=receive, args=(kind, session))
        child.start()
        with fmq.Transport(kind, session=session) as transport:
            out = transport.channel("push", bind=f"ipc://@{session}")
            out.send(f"hello through {kind}".encode(), timeout=30)
            child.join()


if __name__ == "__main__":
    main()
