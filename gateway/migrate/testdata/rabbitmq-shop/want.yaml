# Converted from RabbitMQ by sluice migrate. It holds logins, so keep it private.

defaults:
  dead_letter: off

anonymous: guest

users:
  ops:
    password_hash: "rabbitmq-sha512:c2FsdJoMneSvnzay8ZeyuUu4qtb0hutNE8F0y2Qz8t9loII4tvPea2063Daim0Xcu2QNMn92zpSpy16GVxj7gPRS/F0="
    admin: true
    tags: [administrator]
    permissions:
      /: {configure: ".*", write: ".*", read: ".*"}
  shop:
    password_hash: "rabbitmq-sha256:c2FsdOt+59kPAMapcaOLmau216icHZ4yTqkd8AeFjXhdvhtT"
    tags: []
    max_connections: 10
    permissions:
      /: {configure: "^orders.*", write: "^(amq\\.default|work|orders.*)$", read: "^(orders.*|work)$"}
      lab: {configure: ".*", write: ".*", read: ".*"}
  guest:
    password_hash: "rabbitmq-sha256:c2FsdDRwMuw4kgNZhm0cEYx1m4NAR6BCdplxDdFbnDjbRIKq"
    admin: true
    tags: [administrator]
    loopback_only: true
    permissions: {}
  sensor:
    tags: []
    permissions:
      /: {configure: "", write: ".*", read: "^$"}
    topic_permissions:
      /:
        amq.topic: {write: "^readings\\.{username}\\.", read: ""}
        events: {write: "^sensor\\.", read: ""}
  "zoé":
    password: "naïve"
    monitor: true
    tags: [monitoring, management]
    permissions:
      /: {configure: "", write: "^orders", read: "^audit-[0-9]+$"}

global_parameters:
  cluster_name: "\"shop\""

policies:
  all:
    pattern: "^(?!amq\\.).*"
    apply_to: all
    priority: 0
    definition: {ha-mode: all, max-length: 10000, alternate-exchange: unrouted}
  orders:
    pattern: "^orders\\."
    apply_to: queues
    priority: 5
    definition: {message-ttl: 60000, dead-letter-exchange: retry}
  late:
    pattern: "late$"
    apply_to: queues
    priority: 1
    definition: {max-length-bytes: 1048576}

operator_policies:
  cap:
    pattern: "^audit"
    apply_to: queues
    priority: 0
    definition: {max-length: 500}

queues:
  orders:
    arguments:
      x-queue-type: quorum
      x-delivery-limit: 4
      x-overflow: reject-publish
      x-dead-letter-exchange: ""
      x-dead-letter-routing-key: orders.late
  orders.late:
    arguments:
      x-queue-type: classic
      x-message-ttl: 86400000
      x-single-active-consumer: true
      x-max-priority: 5
  audit-2026:
    arguments: {x-queue-type: stream, x-max-age: "7D"}
  sales:
    arguments: {x-queue-type: classic, x-expires: 1000}

exchanges:
  work:
    type: direct
    bindings:
      - {to: /queue/orders, key: new}
  events:
    type: topic
    alternate: work
    bindings:
      - {to: /exchange/work, key: "order.*"}
  retry:
    type: headers
    delayed: true
    internal: true
    bindings:
      - {to: /queue/orders, arguments: {x-match: any, tries: 3, code: "3"}}
  shards:
    type: x-consistent-hash
    bindings:
      - {to: /queue/orders, key: "1"}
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
    retry: "5s"
  stock:
    from: "/exchange/events/stock.#"
    to: {url: "amqp10s://bus.example.org", destination: stock}
  inside:
    from: /queue/a
    to: {url: "sluice:///%2F", destination: /queue/b}

vhosts:
  lab:
    metadata: {description: Trials}
    default_queue_type: quorum
    queues:
      samples:
        arguments: {x-queue-type: quorum}
    flows:
      samples:
        from:
          urls: ["amqp://hub:secret@a.example.org", "amqp://hub:secret@b.example.org"]
          insecure: true
          queue: samples
          prefetch: 50
        to: /queue/samples
        stopped: true
    vhost_limits: {max_queues: 5}
