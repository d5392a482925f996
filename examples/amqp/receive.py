import pika

with pika.BlockingConnection(pika.URLParameters("amqp://guest:guest@127.0.0.1:5672/")) as hub:
    channel = hub.channel()
    channel.queue_declare("orders", durable=True)
    channel.basic_qos(prefetch_count=10)
    for method, properties, body in channel.consume("orders"):
        print(body.decode(), flush=True)
        channel.basic_ack(method.delivery_tag)  # until now, a crash would put it back
