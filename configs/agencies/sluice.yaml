# Three agencies exchange XML. Customs publishes a declaration; the tax office assesses
# it, and the police are asked about restricted goods. Each gets its own view of it, and
# every document is signed by its sender, validated, audited and stored encrypted.
#
#   sh make-keys.sh
#   export CUSTOMS_PASSWORD=... TAX_PASSWORD=... POLICE_PASSWORD=... OPS_PASSWORD=...
#   sluice serve --config sluice.yaml
#   python3 customs.py declaration.xml &  php tax.php &  python3 police.py
#   SLUICE_USER=ops SLUICE_PASSWORD=$OPS_PASSWORD sluice audit search /topic/declarations
#
# It needs xmllint, xsltproc and openssl; pika, stomp.py and jwcrypto; and PHP's stomp extension.

encryption_keys:
  main: {file: keys/storage.key}

users:
  ops: {password: "${OPS_PASSWORD}", admin: true}
  customs: {password: "${CUSTOMS_PASSWORD}", write: /topic/declarations, read: [/topic/declarations, /queue/customs.answers]}
  tax: {password: "${TAX_PASSWORD}", write: /queue/customs.answers, read: /queue/tax.requests}
  police: {password: "${POLICE_PASSWORD}", write: /queue/customs.answers, read: /queue/police.referrals}

defaults:
  encrypt: main
  audit: {for: 365d, max_bytes: 10GiB}
  track: {for: 30d, max_bytes: 1GiB}

topics:
  declarations:
    owner: customs
    steps:
      - authenticate: {keys: {customs: keys/customs.pub}}
      - validate: {xml_schema: declaration.xsd}
      - link: {to: /queue/tax.requests, keep: true}
      - link: {to: /queue/police.referrals, keep: true}
        selector: XPATH '/declaration/item[@restricted = "true"]'

queues:
  # A signature does not fit a transformed body, so these two drop it. The property
  # signed_by stays, and the topic's audit trail has the original.
  tax.requests:
    owner: tax
    steps:
      - transform: {xslt: for-tax.xsl}
      - properties: {remove: [jws]}
  police.referrals:
    owner: police
    steps:
      - transform: {xslt: for-police.xsl}
      - properties: {remove: [jws]}
  customs.answers:
    owner: customs
    steps:
      - authenticate: {keys: {tax: keys/tax.pub, police: keys/police.pub}}
      - validate: {xml_schema: answer.xsd}
