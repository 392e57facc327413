"""An AMQP peer that does what RabbitMQ never does. Debian's own Python runs it.

odd_broker.py PORT detaching    releases one message, detaches without closing at the next, and accepts the rest
odd_broker.py PORT picky        rejects each message "bad", and gives no reason
"""

import sys
from typing import Any

import proton  # type: ignore[import-not-found]
import proton.handlers  # type: ignore[import-not-found]
import proton.reactor  # type: ignore[import-not-found]


class Peer(proton.handlers.MessagingHandler):  # type: ignore[misc]
    count = 0

    def on_start(self, event: Any) -> None:
        event.container.listen(f"127.0.0.1:{sys.argv[1]}")

    def on_link_opening(self, event: Any) -> None:
        event.link.source.copy(event.link.remote_source)
        event.link.target.copy(event.link.remote_target)
        event.link.snd_settle_mode = event.link.remote_snd_settle_mode

    def on_message(self, event: Any) -> None:
        self.count += 1
        if sys.argv[2] == "picky":
            (self.reject if event.message.body == b"bad" else self.accept)(event.delivery)
        elif self.count == 1:
            self.release(event.delivery, delivered=False)
        elif self.count == 2:
            event.link.detach()
        else:
            self.accept(event.delivery)


proton.reactor.Container(Peer(auto_accept=False)).run()
