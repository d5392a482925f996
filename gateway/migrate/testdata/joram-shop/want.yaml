# Converted from Joram by sluice migrate. It holds logins, so keep it private.

listen:
  amqp: ["localhost:5673"]

defaults:
  dead_letter: /queue/lost
  redelivery_delay: 5s
  joram_errors: true
  max_deliveries: 10
  dead_letter_on: [not_writable, destination_deleted, deleted]

anonymous: anonymous

groups:
  everyone: {write: [/queue/orders], read: [/topic/news]}

users:
  boss: {password: s3cret, admin: true, manage_only: true, create: ["*"], groups: [everyone]}
  anonymous: {password: anonymous, groups: [everyone]}
  "zoé":
    password: "$${naïve}"
    max_deliveries: 3
    read: [/queue/lost, /queue/orders]
    write: [/topic/news.sport.tennis, /queue/work0]
    groups: [everyone]

queues:
  lost: {}
  orders:
    max_deliveries: 2
    redelivery_delay: 1m
    dead_letter: /queue/lost
    dead_letter_on: [not_writable, destination_deleted, deleted]
    max_messages: 1000
    when_full: dead-letter
    aliases: [jms/orders]
  later: {}
  work0: {}

topics:
  news.sport.tennis: {parent: /topic/news.sport, shared_with_parent: true}
  news.sport: {parent: /topic/news, shared_with_parent: true}
  news: {}
