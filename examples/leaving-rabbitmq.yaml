# Moving off RabbitMQ one application at a time, with none of them changed but for
# its broker's address.
#
#   RABBITMQ_URL=amqp://guest:guest@127.0.0.1:5672/ sluice serve --config examples/leaving-rabbitmq.yaml
#
# A queue's messages cross one way only, towards its consumers; flows in both
# directions would bring them back to the hub. Delete a flow when its last application has
# moved, and the connection with the last flow.

listen:
  amqp: 127.0.0.1:5673   # RabbitMQ may still have 5672

connections:
  rabbit: ${RABBITMQ_URL:-amqp://guest:guest@127.0.0.1:5672/}

flows:
  # The consumers of "orders" have moved here. Producers on either broker reach them.
  orders:
    from: {connection: rabbit, queue: orders}
    to: /queue/orders

  # The producers of "invoices" have moved here, but its consumers have not.
  # While RabbitMQ is down, the messages wait in the hub.
  invoices:
    from: /queue/invoices
    to: {connection: rabbit, queue: invoices}

  # Events are still published there, and have subscribers on both sides. A queue
  # of the hub's own collects a copy, and takes nothing from the others.
  stock-events:
    from:
      connection: rabbit
      queue: hub.stock-events
      exchange: amq.topic
      routing_key: stock.#
      sent_to_property: event
    to: /topic/stock
