// Has rascal make a virtual host with its topology, pass one message through it, and delete it again.
const { BrokerAsPromised, withDefaultConfig } = require("rascal");

const [amqp, http] = process.argv.slice(2);
const config = withDefaultConfig({
  vhosts: {
    shop: {
      assert: true,
      check: true,
      connection: { url: `amqp://guest:guest@${amqp}/shop`, management: { url: `http://guest:guest@${http}` } },
      exchanges: ["events"],
      queues: ["orders"],
      bindings: ["events[order.#] -> orders"],
      publications: { order: { exchange: "events", routingKey: "order.new" } },
      subscriptions: { orders: { queue: "orders" } },
    },
  },
});

function fail(error) {
  console.error(error);
  process.exit(1);
}

async function main() {
  const broker = await BrokerAsPromised.create(config);
  broker.on("error", fail);
  const subscription = await broker.subscribe("orders");
  const received = new Promise((resolve) => {
    subscription.on("error", fail).on("message", (message, content, ack) => {
      ack();
      resolve(content);
    });
  });
  (await broker.publish("order", { id: 1 })).on("error", fail);
  console.log("received order", (await received).id);
  await broker.nuke();
  console.log("nuked");
}

main().catch(fail);
