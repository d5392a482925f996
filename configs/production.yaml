# A hub that serves other machines: TLS, users with rights, and a dead-letter policy.
#
#   sluice check configs/production.yaml

data: ${SLUICE_DATA:-/var/lib/sluice}

x-tls: &tls                # a key that starts with x- only holds anchors
  cert_file: ${TLS_CERT_FILE:-/etc/sluice/cert.pem}
  key_file: ${TLS_KEY_FILE:-/etc/sluice/key.pem}

listen:
  amqp: {address: "0.0.0.0:5671", tls: *tls}
  stomp: {address: "0.0.0.0:61614", tls: *tls}
  http:
    - localhost:8989       # the command line and Prometheus, on this machine
    - {address: "0.0.0.0:8990", tls: *tls}

log: {format: json}

groups:
  orders:
    read: /queue/orders*
    write: [/queue/orders*, /topic/alerts.*]
    create: [/queue/orders*, /topic/alerts.*]

users:
  ops:
    password: ${OPS_PASSWORD}
    admin: true
  shop:
    password: ${SHOP_PASSWORD}
    groups: orders

queues:
  orders:
    max_deliveries: 5
    redelivery_delay: 1s
    dead_letter: /queue/orders.dead
    max_messages: 1000000
