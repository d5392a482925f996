# Each CSV file that a partner leaves on an FTP server becomes a message on /queue/deliveries.
#
#   export FTP_URL=ftps://acme@ftp.example.org/outgoing FTP_PASSWORD=...
#   sluice check --connect examples/partner-ftp-drop.yaml
#   sluice serve --config examples/partner-ftp-drop.yaml
#
# The body is the file, and its name is in the property file_name.

flows:
  deliveries:
    from:
      url: ${FTP_URL:-ftps://acme@ftp.example.org/outgoing}
      password: ${FTP_PASSWORD:-}
      pattern: "*.csv"
      every: 30s
      settle: 2s          # leave a file alone while it is being uploaded
      after: move         # only once its message is on disk
      move_to: collected
    to: /queue/deliveries
