import signal

import stomp


class Orders(stomp.ConnectionListener):
    def on_message(self, frame):
        print(frame.body, flush=True)
        hub.ack(frame.headers["ack"])  # until now, a crash would put it back


hub = stomp.Connection12([("127.0.0.1", 61613)])
hub.set_listener("orders", Orders())
hub.connect("guest", "guest", wait=True)
hub.subscribe("/queue/orders", id="orders", ack="client-individual", headers={"prefetch-count": 10})
signal.pause()
