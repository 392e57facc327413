"""Ctrl-C, fork and spawn, and the interpreter's exit."""

import signal
import time
from pathlib import Path

import pytest
from support import LONG, Script, eventually, finish, only_shmem, only_zeromq, read_until

import fmq

OPEN = """
transport = fmq.Transport(KIND, session=SESSION, shm_segment_size="1MiB", shm_throw_bad_alloc=False)
channel = transport.channel("pair", bind=ADDRESS)
"""
WAITS = {
    "receive": ("", "channel.receive()"),
    "send": ("", "channel.send([b'a', b'b'])"),
    "poll": ("", "fmq.Poller([channel]).wait()"),
    "asyncio": ("import asyncio", "asyncio.run(channel.receive_async())"),
    "close": ("out = transport.channel('push', connect=ADDRESS + '2', linger=99999); out.send(b'x')", "out.close()"),
    "region": ("region = transport.region(4096, linger=99999); block = region.block(0, 1)", "region.close()"),
    "limiter": ("limiter = fmq.RateLimiter(0.01)", "limiter.wait(); limiter.wait()"),
    "state": ("", "fmq.Device().next_state()"),
}


def check_interrupted(script: Script, preparation: str, wait: str) -> None:
    attempt = f"try:\n    print('ready'); {wait}\nexcept KeyboardInterrupt:\n    print('interrupted')"
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = script.start("\n".join([handler, OPEN, preparation, attempt]))
    read_until(process, "ready")
    time.sleep(0.1)
    # On a busy machine, it may not have come to its wait even now.
    eventually(lambda: ") S " in Path(f"/proc/{process.pid}/stat").read_text())
    process.send_signal(signal.SIGINT)
    assert finish(process)[0] == "interrupted\n"


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait(script: Script, wait: str) -> None:
    check_interrupted(script, *WAITS[wait])


@only_shmem
@pytest.mark.parametrize("wait", ["transport.message(700_000)", "channel.send(bytes(700_000))"])
def test_ctrl_c_ends_a_wait_for_memory(script: Script, wait: str) -> None:
    check_interrupted(script, "held = transport.message(700_000)", wait)


def test_a_signal_handler_may_return_or_close_the_channel(script: Script) -> None:
    code = """
import signal
calls = []
def handler(*_):
    calls.append(1)
    if len(calls) == 3:
        channel.close()
signal.signal(signal.SIGALRM, handler)
signal.setitimer(signal.ITIMER_REAL, 0.1, 0.01)
try:
    channel.receive()
except fmq.StateError as error:
    signal.setitimer(signal.ITIMER_REAL, 0)
    print(error, transport.channel("pair", bind=ADDRESS).address == ADDRESS)
"""
    assert script.run(OPEN + code) == ('channel "pair" is closed True\n', "")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_open_their_own_transports(script: Script, method: str) -> None:
    code = """
        import multiprocessing

        def work(number):
            global left_open
            left_open = fmq.Transport(KIND, session=SESSION).channel("push", connect=ADDRESS, linger=10_000)
            left_open.send(bytes([number]) * 100_000)

        if __name__ == "__main__":
            with fmq.Transport(KIND, session=SESSION, shm_segment_size="4MiB") as transport:
                channel = transport.channel("pull", bind=ADDRESS)
                context = multiprocessing.get_context(sys.argv[1])
                children = [context.Process(target=work, args=[number]) for number in range(3)]
                for child in children:
                    child.start()
                print(sorted(sum(bytes(channel.receive(10))) for _ in children))
                for child in children:
                    child.join()
                print([child.exitcode for child in children])
    """
    assert script.run(code, method)[0] == "[0, 100000, 200000]\n[0, 0, 0]\n"


def test_what_a_child_inherits_is_inert(script: Script) -> None:
    code = """
import os, threading, time
message, region = transport.message(b"parent's"), transport.region(4096, print)
transport.subscribe_regions(id)
waiter = threading.Thread(target=lambda: print(bytes(channel.receive())))
waiter.start()
time.sleep(0.05)
if (child := os.fork()) == 0:
    for use in [channel.receive, lambda: transport.message(1), lambda: memoryview(message), lambda: region.block(0, 1)]:
        try:
            use()
        except fmq.StateError as error:
            print("fork" in str(error))
    transport.close()
    sys.exit()
print(os.waitpid(child, 0)[1])
peer = transport.channel("pair", connect=ADDRESS)
peer.send(message)
waiter.join()
"""
    assert script.run(OPEN + code)[0].split() == [*["True"] * 4, "0", 'b"parent\'s"']


def test_the_interpreter_exits_with_everything_open(script: Script, session: str) -> None:
    code = """
import threading, time
view, region = memoryview(transport.message(100)), transport.region(4096, lambda blocks: time.sleep(0.001))
transport.subscribe_regions(id)
def forever(work):
    def loop():
        while True:
            work()
    threading.Thread(target=loop, daemon=True).start()
limiter, device = fmq.RateLimiter(1000), fmq.Device()
forever(channel.receive)
forever(lambda: (limiter.wait(), region.block(0, 1)))
forever(fmq.RateLimiter(1000).wait)
forever(device.next_state)
time.sleep(0.1)
sys.exit(3)
"""
    assert script.run(OPEN + code, status=3) == ("", "")
    assert not list(Path("/dev/shm").glob(f"fmq_{fmq.Session(session).shmid:08x}*"))


@only_zeromq
@pytest.mark.parametrize("stays", ["False", "True"])
def test_the_interpreter_exits_with_a_device_running(script: Script, stays: str) -> None:
    code = f"""
        import threading, time
        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)
        sys.modules["slow"] = SlowToGo()
        class Busy(fmq.Device):
            def conditional_run(self):
                running.set()
                while {stays}:
                    time.sleep(0.001)
        running = threading.Event()
        threading.Thread(target=Busy().main, args=[["--control", "static"]], daemon=True).start()
        running.wait()
    """
    assert script.run(code)[1] == ""


def test_exit_delivers_the_queue_and_reports_what_is_dropped(
    script: Script, kind: str, session: str, address: str
) -> None:
    code = """
        import time
        transport = fmq.Transport(KIND, session=SESSION)
        out = transport.channel("push", connect=ADDRESS)
        while not out.peer_count:
            time.sleep(0.001)
        lost = transport.channel("push", connect=ADDRESS + "2", name="lonely", linger=0)
        out.send_many([bytes(10_000)] * 500)
        lost.send(b"x")
    """
    with fmq.Transport(kind, session=session, shm_segment_size="16MiB") as transport:
        inp = transport.channel("pull", bind=address)
        assert "lonely" in script.run(code)[1]
        assert all(len(inp.receive(LONG)) == 10_000 for _ in range(500))
