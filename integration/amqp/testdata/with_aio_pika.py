"""aio-pika: concurrent confirms on a topic exchange, returns, and its RPC pattern."""
import asyncio
import os

import aio_pika
from aio_pika.patterns import RPC


async def multiply(*, x, y):
    return x * y


async def main():
    async with await aio_pika.connect_robust(os.environ["AMQP_URL"]) as connection:
        channel = await connection.channel(on_return_raises=True)
        await channel.set_qos(prefetch_count=10)
        exchange = await channel.declare_exchange("aio.events", aio_pika.ExchangeType.TOPIC, auto_delete=True)
        queue = await channel.declare_queue(exclusive=True)
        await queue.bind(exchange, "order.*")

        bodies = [b"%d" % n for n in range(200)]
        await asyncio.gather(*(exchange.publish(aio_pika.Message(body), "order.new") for body in bodies))
        seen = []
        async with queue.iterator() as messages:
            async for message in messages:
                async with message.process():
                    seen.append(message.body)
                if len(seen) == len(bodies):
                    break
        assert seen == bodies, seen

        try:
            await exchange.publish(aio_pika.Message(b""), "invoice.new")
        except aio_pika.exceptions.DeliveryError:
            pass
        else:
            raise AssertionError("an unroutable message was not returned")

        rpc = await RPC.create(await connection.channel())
        await rpc.register("aio.multiply", multiply, auto_delete=True)
        assert await rpc.call("aio.multiply", {"x": 6, "y": 7}) == 42
        await rpc.close()
    print("ok")


asyncio.run(main())
