# Converted from RabbitMQ by sluice migrate. It holds logins, so keep it private.

defaults:
  dead_letter: off

users:
  ops:
    password_hash: "rabbitmq-sha512:c2FsdJoMneSvnzay8ZeyuUu4qtb0hutNE8F0y2Qz8t9loII4tvPea2063Daim0Xcu2QNMn92zpSpy16GVxj7gPRS/F0="
    admin: true
  shop:
    password_hash: "rabbitmq-sha256:c2FsdOt+59kPAMapcaOLmau216icHZ4yTqkd8AeFjXhdvhtT"
    read: ["/queue/orders*", /queue/work, "/exchange/orders*", /exchange/work]
    write: ["/queue/*", "/exchange/orders*", /exchange/work]
    create: ["/queue/orders*", "/exchange/orders*"]
    vhosts:
      lab: {read: ["*"], write: ["*"], create: ["*"]}
  sensor:
    write:
      - "/queue/*"
      - /exchange/amq.direct
      - /exchange/amq.fanout
      - /exchange/amq.headers
      - /exchange/amq.match
      - /exchange/retry
      - /exchange/shards
      - /exchange/work
      - "/topic/readings.sensor.*"
  "zoé": {password: "naïve", monitor: true, read: [/queue/audit-2026], write: ["/exchange/orders*"]}

queues:
  orders: {max_messages: 10000, when_full: refuse, max_deliveries: 5, dead_letter: /queue/orders.late}
  orders.late: {ttl: 1m, dead_letter: /exchange/retry, single_active_consumer: true}
  audit-2026: {max_messages: 500, when_full: drop-oldest}
  sales: {max_messages: 10000, when_full: drop-oldest}
  "orders.*": {ttl: 1m, dead_letter: /exchange/retry}
  shovel.stock: {}

exchanges:
  work:
    type: direct
    alternate: unrouted
    bindings:
      - {to: /queue/orders, key: new}
  events:
    type: topic
    alternate: work
    bindings:
      - {to: /exchange/work, key: "order.*"}
      - {to: /queue/shovel.stock, key: "stock.#"}
  retry:
    type: headers
    delayed: true
    alternate: unrouted
    bindings:
      - {to: /queue/orders, arguments: {x-match: any, tries: 3, code: "3"}}
  amq.topic:
    type: topic
    bindings:
      - {to: /queue/audit-2026, key: "#"}

flows:
  to-head-office:
    from: /queue/sales
    to:
      url: "amqps://hub:secret@hq.example.org/%2f"
      exchange: sales
      mandatory: false
      routing_key: "{{\"{{\"}}paris}}"
    retry: 5s
  stock:
    from: /queue/shovel.stock
    to: {url: "amqp10s://bus.example.org", destination: stock}

vhosts:
  lab:
    queues:
      samples: {}
    flows:
      samples:
        from:
          urls: ["amqp://hub:secret@a.example.org", "amqp://hub:secret@b.example.org"]
          insecure: true
          queue: samples
          prefetch: 50
        to: /queue/samples
        stopped: true
