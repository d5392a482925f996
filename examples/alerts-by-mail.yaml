# Every alert is mailed to the team, and a grave one to whoever is on call as well.
#
#   sluice serve --config examples/alerts-by-mail.yaml
#   sluice send /topic/alerts.disk '/var is 95% full' --property host=db1 --property severity=4
#
# Each flow has a durable subscription of its own, so alerts wait while the mail server is down.

connections:
  mail: ${SMTP_URL:-smtp://127.0.0.1:2525}

flows:
  team:
    from: /topic/alerts.#
    to: {connection: mail, sender: hub@example.org, recipients: [ops@example.org, dev@example.org], subject: "Alert on {{.host}}"}
  on-call:
    from: /topic/alerts.#
    selector: severity >= 4
    to: {connection: mail, sender: hub@example.org, recipients: on-call@example.org, subject: "URGENT: {{.host}}"}
