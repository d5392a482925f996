# Each PDF that is mailed to a billing address becomes a message on /queue/invoices.
#
#   export IMAP_URL=imaps://billing@mail.example.org/INBOX IMAP_PASSWORD=...
#   sluice check --connect examples/invoices-from-mail.yaml
#   sluice serve --config examples/invoices-from-mail.yaml
#
# The body is the file. Its name is in the property file_name, and the mail's
# sender and subject in mail_from and mail_subject.

flows:
  invoices:
    from:
      url: ${IMAP_URL:-imaps://billing@mail.example.org/INBOX}
      password: ${IMAP_PASSWORD:-}
      emit: attachments
      attachment_name: "*.pdf"    # other mail stays in the inbox, unread
      after: move                 # only once its PDFs are on disk
      move_to: Imported
    to: /queue/invoices
    expect_every: 7d              # a week without an invoice marks the flow unhealthy
