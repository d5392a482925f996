# Converted from RabbitMQ by sluice migrate. It holds logins, so keep it private.

defaults:
  dead_letter: off

queues:
  work:
    arguments: {x-queue-type: classic}
