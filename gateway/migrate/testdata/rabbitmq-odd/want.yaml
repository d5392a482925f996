# Converted from RabbitMQ by sluice migrate. It holds logins, so keep it private.

defaults:
  dead_letter: off

users:
  "a\"b: #c":
    password: "$${HOME}\n$$${x}"
    tags: []
    permissions:
      /: {configure: "^a\\*b$", write: "(?<=x)y", read: "^\\$\\{HOME\\}$"}

queues:
  "${HOME}":
    arguments: {x-queue-type: classic, x-message-ttl: 0}
  "null":
    arguments: {x-queue-type: classic, x-dead-letter-exchange: a/b}
  "<<":
    arguments: {x-queue-type: classic}

exchanges:
  "*":
    type: headers
    bindings:
      - {to: "/queue/$${HOME}", key: "'$${PATH}'"}
      - {to: "/queue/a*b"}
