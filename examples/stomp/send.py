import stomp

hub = stomp.Connection12([("127.0.0.1", 61613)])
receipts = stomp.WaitingListener("order-7")
hub.set_listener("receipts", receipts)
hub.connect("guest", "guest", wait=True)

hub.send("/queue/orders", '{"id": 7}', content_type="application/json", receipt="order-7")
receipts.wait_on_receipt()  # the message is on disk
hub.disconnect()
