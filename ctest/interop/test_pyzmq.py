"""Exchanges messages between libfmq and plain ZeroMQ sockets. Usage: test_pyzmq.py <interop-echo>"""

import random
import subprocess
import sys
import tempfile
import time
import unittest

import zmq

ECHO = sys.argv.pop(1)
STOP = [b"stop"]
SIZES = [[0], [1], [33], [34], [255], [256], [3_000_001], [5, 0, 70_000, 0], [0, 0], [100] * 1000]
MESSAGES = [[random.Random(size).randbytes(size) for size in sizes] for sizes in SIZES]


class OverTcp(unittest.TestCase):
    def address(self, name: str) -> str:
        return "tcp://127.0.0.1:*"

    def socket(self, socket_type: int) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(socket_type)
        socket.rcvtimeo = socket.sndtimeo = 10_000
        self.addCleanup(socket.close, linger=0)
        return socket

    def start_echo(self, *channels: tuple[str, zmq.Socket[bytes]], binds: bool = True) -> subprocess.Popen[str]:
        """Each channel is libfmq's socket type and its peer. `binds` says whether libfmq does."""
        command = [ECHO]
        for socket_type, peer in channels:
            address = self.address(socket_type)
            if not binds:
                peer.bind(address)
            command += [socket_type, f"@{address}" if binds else f"+{peer.getsockopt_string(zmq.LAST_ENDPOINT)}"]
        echo = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.addCleanup(echo.terminate)
        assert echo.stdout
        for _, peer in channels:
            address = echo.stdout.readline().strip()
            if binds:
                peer.connect(address)
        return echo

    def assert_ends_well(self, echo: subprocess.Popen[str]) -> None:
        log, _ = echo.communicate(timeout=10)
        self.assertEqual(echo.returncode, 0)
        self.assertNotIn("ERROR", log)

    def assert_echoes(self, echo: subprocess.Popen[str], out: zmq.Socket[bytes], back: zmq.Socket[bytes]) -> None:
        for message in [*MESSAGES, STOP]:
            out.send_multipart(message)
            self.assertTrue(back.recv_multipart() == message, f"sizes {[len(part) for part in message]}")
        self.assert_ends_well(echo)

    def test_push_and_pull(self) -> None:
        for binds in True, False:
            out, back = self.socket(zmq.PUSH), self.socket(zmq.PULL)
            self.assert_echoes(self.start_echo(("pull", out), ("push", back), binds=binds), out, back)
            out.close()
            back.close()

    def test_two_way_patterns(self) -> None:
        for own, theirs in (zmq.PAIR, "pair"), (zmq.REQ, "rep"), (zmq.DEALER, "router"), (zmq.REQ, "router"):
            with self.subTest(own=own, theirs=theirs), self.socket(own) as socket:
                self.assert_echoes(self.start_echo((theirs, socket)), socket, socket)

    def test_sub_subscribes_to_everything(self) -> None:
        out, back = self.socket(zmq.XPUB), self.socket(zmq.PULL)
        echo = self.start_echo(("sub", out), ("push", back))
        self.assertEqual(out.recv(), b"\x01")
        self.assert_echoes(echo, out, back)

    def test_pub_keeps_to_a_subscription(self) -> None:
        out, back = self.socket(zmq.PUSH), self.socket(zmq.SUB)
        back.subscribe(b"muon")
        echo = self.start_echo(("pull", out), ("pub", back))
        for _ in range(1000):
            out.send_multipart([b"calo", b"unwanted"])
            out.send_multipart([b"muon", b"hits"])
            if back.poll(10):
                break
        self.assertEqual(back.recv_multipart(), [b"muon", b"hits"])
        out.send_multipart(STOP)
        self.assert_ends_well(echo)

    def test_a_router_sees_the_identity(self) -> None:
        router = self.socket(zmq.ROUTER)
        out = self.socket(zmq.PUSH)
        echo = self.start_echo(("pull", out), ("dealer", router))
        out.send_multipart(STOP)
        identity, *message = router.recv_multipart()
        self.assertRegex(identity, rb"^\w+\.data\.dealer$")
        self.assertEqual(message, STOP)
        self.assert_ends_well(echo)

    def test_a_slow_reader_gets_everything_from_a_sender_that_closes(self) -> None:
        for own, theirs in (zmq.PULL, "push"), (zmq.PAIR, "pair"):
            with self.subTest(theirs=theirs), self.socket(zmq.PUSH) as out, self.socket(own) as back:
                back.rcvhwm = 5
                echo = self.start_echo(("pull", out), (theirs, back))
                messages = [[b"%1000d" % number] for number in range(2000)] + [STOP]
                for message in messages:
                    out.send_multipart(message)
                time.sleep(1)
                for number, message in enumerate(messages):
                    self.assertEqual(back.recv_multipart(), message)
                    if number % 10 == 0:
                        time.sleep(0.001)
                        if own == zmq.PAIR and back.poll(0, zmq.POLLOUT):
                            back.send(b"a reply that nobody reads")
                echo.communicate(timeout=10)
                self.assertEqual(echo.returncode, 0)


class OverIpc(OverTcp):
    def setUp(self) -> None:
        self.folder = self.enterContext(tempfile.TemporaryDirectory())

    def address(self, name: str) -> str:
        return f"ipc://{self.folder}/{name}-{time.monotonic_ns()}"


if __name__ == "__main__":
    unittest.main()
