# Files dropped in a folder become messages, and messages leave as mail.
#
#   sluice serve --config configs/files-in-mail-out.yaml
#
# Paths start at this file's folder. There are no users, so the hub listens on
# loopback only, where clients log in as guest/guest.

flows:
  # Each file in inbox/ becomes one message on /queue/files. It is deleted once
  # that message is on disk.
  files:
    from:
      url: file:inbox
      settle: 1s      # leave a file alone while it is still being written
      after: delete
    to: /queue/files

  # Each message on /queue/mail leaves as a mail whose text is the body. While the
  # mail server is down, messages wait in the queue.
  mail:
    from: /queue/mail
    to:
      url: ${SMTP_URL:-smtp://127.0.0.1:2525}
      sender: hub@example.org
      recipients: ["{{.to}}"]   # the message's properties "to" and "subject"
      subject: "{{.subject}}"
