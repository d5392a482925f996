# Converted from RabbitMQ by sluice migrate. It holds logins, so keep it private.

defaults:
  dead_letter: off

users:
  "a\"b: #c": {password: "$${HOME}\n$$${x}", read: ["/queue/$${HOME}", "/exchange/$${HOME}"]}

queues:
  "${HOME}": {ttl: 1ms}
  "null": {dead_letter: /queue/dead}
  "<<": {}

exchanges:
  "*":
    type: headers
    bindings:
      - {to: "/queue/$${HOME}", key: "'$${PATH}'"}
      - {to: "/queue/a*b"}
