<?php
// php-amqplib, which logs in with AMQPLAIN.
require 'PhpAmqpLib/autoload.php';
$url = require __DIR__ . '/check.php';

use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;

refused(403, fn () => new AMQPStreamConnection($url['host'], $url['port'], 'stranger', 'wrong'));
$connection = new AMQPStreamConnection($url['host'], $url['port'], $url['user'], $url['pass']);
$channel = $connection->channel();
$channel->access_request('/data');
$channel->queue_declare('lib.failed', durable: true, auto_delete: false);
$channel->queue_declare('lib.jobs', durable: true, auto_delete: false, arguments: new AMQPTable([
    'x-queue-type' => 'quorum', 'x-dead-letter-exchange' => '', 'x-dead-letter-routing-key' => 'lib.failed',
]));

$confirmed = 0;
$channel->confirm_select();
$channel->set_ack_handler(function () use (&$confirmed) { $confirmed++; });
for ($n = 0; $n < 100; $n++) {
    $channel->batch_basic_publish(new AMQPMessage("$n", ['delivery_mode' => 2]), '', 'lib.jobs');
}
$channel->publish_batch();
$channel->wait_for_pending_acks();
same($confirmed, 100);

$seen = [];
$channel->basic_qos(0, 5, false);
$channel->basic_consume('lib.jobs', callback: function (AMQPMessage $message) use (&$seen) {
    $seen[] = (int) $message->body;
    $message->body === '42' ? $message->reject(false) : $message->ack();
});
while (count($seen) < 100) {
    $channel->wait();
}
same($seen, range(0, 99));

$dead = poll(fn () => $channel->basic_get('lib.failed', true));
$death = $dead->get('application_headers')->getNativeData()['x-death'][0];
same([$dead->body, $death['queue'], $death['reason'], $death['count'], $death['routing-keys']], ['42', 'lib.jobs', 'rejected', 1, ['lib.jobs']]);
$connection->close();
echo "ok\n";
