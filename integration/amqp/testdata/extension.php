<?php
// PHP's amqp extension, which is rabbitmq-c underneath.
$url = require __DIR__ . '/check.php';

$connection = new AMQPConnection(['host' => $url['host'], 'port' => $url['port'], 'login' => $url['user'], 'password' => $url['pass']]);
$connection->connect();
$channel = new AMQPChannel($connection);
$exchange = new AMQPExchange($channel);
$exchange->setName('ext.orders');
$exchange->setType(AMQP_EX_TYPE_HEADERS);
$exchange->declareExchange();
$queue = new AMQPQueue($channel);
$queue->setName('ext.urgent');
$queue->setFlags(AMQP_DURABLE);
$queue->setArgument('x-max-priority', 5);
same($queue->declareQueue(), 0);
$queue->bind('ext.orders', '', ['x-match' => 'all', 'region' => 'north']);

$headers = ['f' => 1.5, 'list' => ['a', 'b'], 'map' => ['k' => 'v'], 'n' => 7, 'region' => 'north', 'yes' => true];
$large = random_bytes(500000);
$channel->startTransaction();
$exchange->publish('low', '', AMQP_NOPARAM, ['headers' => $headers, 'delivery_mode' => 2]);
$exchange->publish('elsewhere', '', AMQP_NOPARAM, ['headers' => ['region' => 'south']]);
$exchange->publish($large, '', AMQP_NOPARAM, ['headers' => $headers, 'priority' => 9]);
$channel->commitTransaction();
same($queue->declareQueue(), 2);

$bodies = [];
$queue->consume(function (AMQPEnvelope $envelope, AMQPQueue $queue) use (&$bodies, $headers) {
    same($envelope->getHeaders(), $headers);
    $bodies[] = $envelope->getBody();
    $queue->ack($envelope->getDeliveryTag());
    return count($bodies) < 2;
});
$channel->commitTransaction();
same($bodies === [$large, 'low'], true);
$queue->cancel();

$confirming = new AMQPChannel($connection);
$confirming->confirmSelect();
$events = [];
$confirming->setReturnCallback(function (int $code) use (&$events) { $events[] = $code; });
$confirming->setConfirmCallback(function (int $tag) use (&$events) { $events[] = $tag; return false; }, fn () => false);
(new AMQPExchange($confirming))->publish('lost', 'ext.nowhere', AMQP_MANDATORY);
$confirming->waitForConfirm();
same($events, [312, 1]);

$queue->setArguments(['x-max-priority' => 6]);
refused(406, fn () => $queue->declareQueue());
$connection->disconnect();
echo "ok\n";
