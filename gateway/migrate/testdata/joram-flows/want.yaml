# Converted from Joram by sluice migrate. It holds logins, so keep it private.

defaults:
  dead_letter: off

groups:
  everyone: {read: [/queue/inbox]}

users:
  app:
    password: secret
    write: [/topic/outbox, /queue/rates.requests, /queue/transfers]
    read: [/queue/rates, /queue/transfers.done]
    groups: [everyone]

queues:
  inbox: {}
  broken: {}
  rates: {}
  transfers: {}
  sales: {}
  stock: {}
  remote: {}
  rates.requests: {}
  transfers.done: {}

topics:
  outbox: {}
  prices: {}
  figures: {}
  alerts: {}

flows:
  inbox:
    from:
      url: "pop3://pop.example.org"
      user: billing
      password: "p@ss/word"
      insecure: true
      after: delete
      every: 30s
    to: /queue/inbox
    backlog: {high: 100, low: 20}
  outbox:
    from: /topic/outbox
    to:
      url: "smtp://smtp.example.org"
      sender: "hub@example.org"
      recipients: "ops@example.org, sales@example.org"
      subject: "{{\"{{\"}}body}} costs $${PRICE}"
    selector: "severity > 2"
  # broken:
  #   from: /queue/broken
  #   to: {url: "smtp://smtp.example.org"}
  rates:
    from: {url: "https://bank.example.org/rates.xml", when: always, every: 0s}
    to: /queue/rates
    persistent: false
    ttl: 1h
    priority: 7
    trigger: /queue/rates.requests
  prices:
    from: {url: "ftp://files.example.org/pub/", pattern: "prices\\[1].csv", every: 1m}
    to: /topic/prices
  figures:
    from:
      url: "metrics:"
      select: {/queue/inbox: [ready, enqueued]}
      every: 5s
    to: /topic/figures
  transfers:
    from: /queue/transfers
    to:
      url: "download:my%20copies"
      destination: /queue/transfers.done
      hosts: [ftp.example.invalid]
      user: reader
      password: secret
    order: any
    stopped: true
  sales-a:
    from:
      url: "amqp://hub:secret@a.example.org:5672/"
      insecure: true
      queue: shop.sales
      declare: passive
    to: /queue/sales
  sales-b:
    from: {url: "amqp://b.example.org/", queue: shop.sales, declare: passive}
    to: /queue/sales
  stock:
    from: /queue/stock
    to:
      urls: ["amqp://hub:secret@a.example.org:5672/", "amqp://b.example.org/"]
      insecure: true
      queue: shop.stock
    retry: 2s
    order: any
  # alerts:
  #   from:
  #     url: "stomp://broker.example.invalid:61613"
  #     destination: /topic/alerts
  #     subscription: hub
  #   to: /topic/alerts
  # remote:
  #   from: /queue/remote
  #   to: {url: "stomp://rest.example.org:61613", destination: /queue/jobs}
