"""Qpid Proton as another client of a broker. Debian's own Python runs it, since the package is built for that.

Standard input holds a Python literal: the URL, the name of a function below, and its arguments. It prints the result.
"""

import ast
import sys
from typing import Any

import proton  # type: ignore[import-not-found]
import proton.reactor  # type: ignore[import-not-found]
import proton.utils  # type: ignore[import-not-found]

# Proton leaves out a body that is None.
NULL_BODY = b"\x00\x53\x77\x40"


def send(connection: Any, queue: str, messages: list[dict[str, Any]]) -> None:
    """Each holds the arguments of a proton.Message."""
    sender = connection.create_sender(f"/queues/{queue}")
    deliveries = [sender.link.send(proton.Message(**{"durable": True, **fields})) for fields in messages]
    connection.wait(lambda: deliveries[-1].settled and all(delivery.settled for delivery in deliveries))
    assert all(delivery.remote_state == proton.Delivery.ACCEPTED for delivery in deliveries)


def send_encoded(connection: Any, queue: str, section: bytes, count: int) -> None:
    """One message, which is a section so many times."""
    link = connection.create_sender(f"/queues/{queue}").link
    delivery = link.delivery("1")
    link.stream(section * count)
    link.advance()
    connection.wait(lambda: delivery.settled)
    assert delivery.remote_state == proton.Delivery.ACCEPTED


def receive(connection: Any, queue: str, count: int) -> list[dict[str, Any]]:
    receiver, found = connection.create_receiver(f"/queues/{queue}"), []
    for _ in range(count):
        message = receiver.receive()
        receiver.accept()
        found.append({name: getattr(message, name) for name in ("body", "id", "durable", "inferred", "properties")})
    receiver.close()
    return found


def receive_deaths(connection: Any, queue: str) -> list[str]:
    """Why RabbitMQ has dead-lettered the next message."""
    receiver = connection.create_receiver(f"/queues/{queue}")
    deaths = receiver.receive().annotations["x-opt-deaths"].elements
    receiver.accept()
    receiver.close()
    return [str(death["reason"]) for death in deaths]


class Paired(proton.reactor.LinkOption):  # type: ignore[misc]
    def apply(self, link: Any) -> None:
        link.properties = {proton.symbol("paired"): True}
        link.source.address = link.target.address = "/management"
        link.snd_settle_mode = proton.Link.SND_SETTLED


def manage(connection: Any, method: str, path: str, body: Any) -> tuple[str, int | None]:
    """RabbitMQ's HTTP over AMQP. Returns the status, and how many messages wait in the queue."""
    # The credit for the reply must reach the broker before the request does.
    receiver = connection.create_receiver("/management", name="manage", options=Paired())
    receiver.link.flow(1)
    sender = connection.create_sender("/management", name="manage", options=Paired())
    request = proton.Message(id="1", subject=method, address=path, reply_to="$me", body=body).encode()
    delivery = sender.link.delivery("1")
    sender.link.stream(request + (NULL_BODY if body is None else b""))
    sender.link.advance()
    delivery.settle()
    reply = receiver.receive()
    count = reply.body.get("message_count") if isinstance(reply.body, dict) else None
    return reply.subject, None if count is None else int(count)


def main() -> None:
    url, function, arguments = ast.literal_eval(sys.stdin.read())
    connection = proton.utils.BlockingConnection(url, timeout=120, allowed_mechs="ANONYMOUS")
    print(repr(globals()[function](connection, *arguments)))
    connection.close()


main()
