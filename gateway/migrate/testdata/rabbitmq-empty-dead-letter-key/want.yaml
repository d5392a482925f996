# Converted from RabbitMQ by sluice migrate. It holds logins, so keep it private.

defaults:
  dead_letter: off

queues:
  work:
    arguments: {x-queue-type: classic, x-dead-letter-exchange: jobs, x-dead-letter-routing-key: wait}
  work.wait:
    arguments:
      x-queue-type: classic
      x-message-ttl: 200
      x-dead-letter-exchange: jobs
      x-dead-letter-routing-key: ""

exchanges:
  jobs:
    type: direct
    bindings:
      - {to: /queue/work}
      - {to: /queue/work.wait, key: wait}
