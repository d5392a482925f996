# The hub of docker-compose.yml. The host names are that file's services.
#
# A file put on the FTP server is mailed, passed on to RabbitMQ, and kept on
# /queue/uploads. What is sent to RabbitMQ's queue "orders" arrives on /queue/orders.

connections:
  # insecure lets a password cross the containers' network unencrypted.
  ftp: {url: "ftp://partner@ftp:21/", password: "${FTP_PASSWORD:-}", insecure: true}
  rabbitmq: {url: "amqp://rabbit@rabbitmq:5672/", password: "${RABBITMQ_PASSWORD:-}", insecure: true}
  mail: smtp://mail:1025

exchanges:
  uploads:
    type: fanout
    bindings: [{to: /queue/uploads}, {to: /queue/uploads.mail}, {to: /queue/uploads.rabbitmq}]

flows:
  from-ftp:
    from: {connection: ftp, every: 2s, after: delete}
    to: /exchange/uploads
  to-mail:
    from: /queue/uploads.mail
    to:
      connection: mail
      sender: hub@example.org
      recipients: ops@example.org
      subject: "Uploaded: {{.file_name}}"
      attach_body: true
  to-rabbitmq:
    from: /queue/uploads.rabbitmq
    to: {connection: rabbitmq, queue: uploads}
  from-rabbitmq:
    from: {connection: rabbitmq, queue: orders}
    to: /queue/orders
