# Orders are checked, priced by a Python program, masked by a PHP one, and routed by size.
#
#   sluice serve --config configs/steps/sluice.yaml
#   sluice send orders '{"id": 7, "net": "250.00", "card": "4111111111111111"}'
#   sluice receive orders.large
#
# A CSV file with the columns id, net and card becomes an order a row:
#
#   sluice send order-files < configs/steps/orders.csv

queues:
  orders:
    steps:
      - validate: {json_schema: order.schema.json}
      - exec: [python3, add_vat.py]
      - exec: [php, mask_card.php]
      - route:
          - {where: "gross >= 100", to: /queue/orders.large}
  order-files:
    steps:
      - split: csv
      - transform: {jq: ".id |= tonumber"}
      - link: /queue/orders
