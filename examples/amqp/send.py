import pika

with pika.BlockingConnection(pika.URLParameters("amqp://guest:guest@127.0.0.1:5672/")) as hub:
    channel = hub.channel()
    channel.queue_declare("orders", durable=True)
    channel.confirm_delivery()  # basic_publish now returns once the message is on disk
    channel.basic_publish("", "orders", '{"id": 7}', pika.BasicProperties(content_type="application/json", delivery_mode=2))
