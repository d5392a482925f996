"""An exec step: adds the gross price to an order, in its body and as a property."""

import json
import sys
from decimal import ROUND_HALF_UP, Decimal

VAT = Decimal("1.20")


def handle(message):
    order = json.loads(message["body"])
    net = Decimal(order["net"])
    if net == 0:
        return {"reject": "an order cannot be free"}
    gross = (net * VAT).quantize(Decimal("0.01"), ROUND_HALF_UP)
    order["gross"] = str(gross)
    message["body"] = json.dumps(order)
    message["properties"]["gross"] = float(gross)
    return {"messages": [message]}


for line in sys.stdin.buffer:
    request = json.loads(line)
    print(json.dumps({"seq": request["seq"], **handle(request["message"])}), flush=True)
