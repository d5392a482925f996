// Drives the hub with stompjs over WebSocket. Usage: stompjs.mjs URL
import assert from "node:assert/strict";
import { Client } from "@stomp/stompjs";
import WebSocket from "ws";

globalThis.WebSocket = WebSocket;

const client = new Client({
  brokerURL: process.argv[2],
  connectHeaders: { login: "guest", passcode: "guest" },
  reconnectDelay: 0,
  onStompError: (frame) => assert.fail(frame.headers.message),
  onWebSocketError: (event) => assert.fail(event.message),
});
await new Promise((resolve) => {
  client.onConnect = resolve;
  client.activate();
});
assert.equal(client.webSocket.protocol, "v12.stomp");
assert.equal(client.connectedVersion, "1.2");

const binary = Uint8Array.from({ length: 300_000 }, (_, i) => i);
client.publish({ destination: "/queue/js", body: "Grüße", headers: { odd: "a:b\nc" } });
client.publish({ destination: "/queue/js", binaryBody: binary });
for (let i = 0; i < 100; i++) {
  client.publish({ destination: "/queue/js", body: String(i) });
}

const got = [];
await new Promise((resolve) => {
  const take = (message) => {
    message.ack();
    if (got.push(message) === 102) resolve();
  };
  client.subscribe("/queue/js", take, { ack: "client-individual", "prefetch-count": "10" });
});
assert.equal(got[0].body, "Grüße");
assert.equal(got[0].headers.odd, "a:b\nc");
assert.deepEqual(got[1].binaryBody, binary);
got.slice(2).forEach((message, i) => assert.equal(message.body, String(i)));

const end = await new Promise((resolve) => client.subscribe("/queue/js", resolve, { browser: "true" }));
assert.equal(end.headers.browser, "end");
await client.deactivate();
console.log("done");
