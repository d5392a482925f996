"""The routing of ActiveMQ Artemis 2 over AMQP 1.0, with its default settings.

A link's capability, queue or topic, gives its address that routing type. With neither it has
the address's only type, or else is a topic's. A message that finds no queue is accepted.
A subscription is named by container id and link name. It outlives its connection only if
its source is durable, and closing its link deletes it. A message with the property "fail"
is rejected with that text and the condition "failed".
"""

import collections
import sys

from proton import Condition, Terminus, symbol
from proton.handlers import MessagingHandler
from proton.reactor import Container


class Queue:
    def __init__(self, address, kind, lasting):
        self.address, self.kind, self.lasting = address, kind, lasting
        self.waiting = collections.deque()
        self.unsettled = {}
        self.link = None

    def dispatch(self):
        while self.link and self.link.credit and self.waiting:
            message = self.waiting.popleft()
            self.unsettled[self.link.send(message).tag] = message


class Artemis(MessagingHandler):
    def __init__(self):
        super().__init__(auto_accept=False)
        self.kinds = collections.defaultdict(set)
        self.queues = {}

    def on_start(self, event):
        event.container.listen(sys.argv[1])
        print("listening")

    def on_connection_opening(self, event):
        event.connection.properties = {symbol("product"): "apache-activemq-artemis"}

    def kind_of(self, terminus):
        terminus.capabilities.rewind()
        asked = terminus.capabilities.get_object() if terminus.capabilities.next() else []
        asked = [asked] if isinstance(asked, str) else list(asked)
        known = self.kinds[terminus.address]
        kind = str(asked[0]) if asked else next(iter(known)) if len(known) == 1 else "topic"
        known.add(kind)
        if kind == "queue":
            self.queues.setdefault(terminus.address, Queue(terminus.address, kind, True))
        return kind

    def on_link_opening(self, event):
        link, source = event.link, event.link.remote_source
        link.source.copy(source)
        link.target.copy(link.remote_target)
        link.snd_settle_mode = link.remote_snd_settle_mode
        if link.is_receiver:
            link.kind = self.kind_of(link.remote_target)
        elif self.kind_of(source) == "queue":
            self.queues[source.address].link = link
        else:
            name, durable = f"{link.connection.remote_container}.{link.name}", source.durability != Terminus.NONDURABLE
            self.queues.setdefault(name, Queue(source.address, "topic", durable)).link = link

    def leave(self, has_left, closed=False):
        for name, queue in list(self.queues.items()):
            if queue.link and has_left(queue.link):
                queue.waiting.extendleft(reversed(queue.unsettled.values()))
                queue.link, queue.unsettled = None, {}
                if not queue.lasting or closed and queue.kind == "topic":
                    del self.queues[name]

    def on_link_closing(self, event):
        self.leave(lambda link: link == event.link, closed=True)

    def on_session_closing(self, event):
        self.leave(lambda link: link.session == event.session)

    def on_disconnected(self, event):
        self.leave(lambda link: link.connection == event.connection)

    def on_sendable(self, event):
        for queue in self.queues.values():
            queue.dispatch()

    def on_accepted(self, event):
        for queue in self.queues.values():
            if queue.link and queue.link == event.link:
                del queue.unsettled[event.delivery.tag]

    def on_message(self, event):
        if "fail" in (event.message.properties or {}):
            event.delivery.local.condition = Condition("failed", event.message.properties["fail"])
            self.reject(event.delivery)
            return
        for queue in self.queues.values():
            if (queue.address, queue.kind) == (event.link.target.address, event.link.kind):
                queue.waiting.append(event.message)
                queue.dispatch()
        self.accept(event.delivery)


Container(Artemis()).run()
