"""An AMQP 1.0 topic with JMS's rules for selectors and durable subscriptions.

A subscription is named by container id and link name. It outlives its connection
only if its source is durable and never expires, and closing its link deletes it.
Selectors have the one form NAME = 'VALUE'. A message with the property "refuse" is
rejected with that condition.
"""

import collections
import re
import sys

from proton import Condition, Terminus, symbol
from proton.handlers import MessagingHandler
from proton.reactor import Container

SELECTOR = symbol("apache.org:selector-filter:string")


class Subscription:
    def __init__(self, selector):
        self.selector = selector
        self.waiting = collections.deque()
        self.link = None

    def matches(self, message):
        name, value = re.fullmatch(r"(\w+) = '(.*)'", self.selector).groups()
        return (message.properties or {}).get(name) == value

    def dispatch(self):
        while self.link and self.link.credit and self.waiting:
            self.link.send(self.waiting.popleft())


def name_of(link):
    return f"{link.connection.remote_container}/{link.name}"


class Topic(MessagingHandler):
    def __init__(self):
        super().__init__(auto_accept=False)
        self.subscriptions = {}

    def on_start(self, event):
        event.container.listen(sys.argv[1])
        print("listening")

    def on_link_opening(self, event):
        link, source = event.link, event.link.remote_source
        link.source.copy(source)
        link.target.copy(link.remote_target)
        link.snd_settle_mode = link.remote_snd_settle_mode
        if link.is_receiver:
            return
        source.filter.rewind()
        source.filter.next()
        selector = source.filter.get_object()[SELECTOR].value
        if source.durability != Terminus.NONDURABLE and source.expiry_policy == Terminus.EXPIRE_NEVER:
            self.subscriptions.setdefault(name_of(link), Subscription(selector)).link = link
            print("durable subscription", name_of(link), "to", source.address, "with", selector)

    def on_link_closing(self, event):
        if self.subscriptions.pop(name_of(event.link), None):
            print("unsubscribed", name_of(event.link))

    def on_session_closing(self, event):
        for subscription in self.subscriptions.values():
            if subscription.link and subscription.link.session == event.session:
                subscription.link = None

    def on_sendable(self, event):
        self.subscriptions[name_of(event.link)].dispatch()

    def on_accepted(self, event):
        print("accepted")

    def on_message(self, event):
        m = event.message
        if "refuse" in (m.properties or {}):
            event.delivery.local.condition = Condition(m.properties["refuse"], "as asked")
            self.reject(event.delivery)
            return
        print(f"got {m.body!r} subject={m.subject} priority={m.priority} durable={m.durable} correlation={m.correlation_id}")
        for subscription in self.subscriptions.values():
            if subscription.matches(m):
                subscription.waiting.append(m)
                subscription.dispatch()
        self.accept(event.delivery)


sys.stdout.reconfigure(encoding="utf-8")
Container(Topic()).run()
