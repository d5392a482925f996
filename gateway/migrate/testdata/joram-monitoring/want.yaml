# Converted from Joram by sluice migrate. It holds logins, so keep it private.

defaults:
  dead_letter: off

groups:
  everyone: {read: [/queue/figures, /topic/depths]}

queues:
  figures: {}
  figures.requests: {}

topics:
  depths: {}

flows:
  # figures:
  #   from: {url: "metrics:", every: 0s}
  #   to: /queue/figures
  #   trigger: /queue/figures.requests
  depths:
    from:
      url: "metrics:"
      select: {/queue/orders: [ready]}
      every: 1s
    to: /topic/depths
