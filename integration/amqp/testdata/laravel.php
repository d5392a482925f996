<?php
// The calls that Laravel's RabbitMQ queue driver makes through php-amqplib.
require 'PhpAmqpLib/autoload.php';
$url = require __DIR__ . '/check.php';

use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;

function job(int $attempts): AMQPMessage
{
    return new AMQPMessage('{"job":"SendInvoice"}', [
        'content_type' => 'application/json', 'delivery_mode' => 2, 'correlation_id' => 'job-1',
        'application_headers' => new AMQPTable(['laravel' => ['attempts' => $attempts]]),
    ]);
}

$connection = new AMQPStreamConnection($url['host'], $url['port'], $url['user'], $url['pass']);

// A worker that starts first, and the test for a queue, both rely on 404 closing only the channel.
refused(404, fn () => $connection->channel()->basic_get('default'));
refused(404, fn () => $connection->channel()->queue_declare('default', true));
$channel = $connection->channel();
$channel->queue_declare('default', false, true, false, false, false, new AMQPTable([]));
$channel->basic_publish(job(0), '', 'default', true);
$first = $channel->basic_get('default');
same($first->get('correlation_id'), 'job-1');

// Releasing a job sends it through a queue named after the delay, and acknowledges the original.
for ($attempts = 1, $held = $first; $attempts <= 2; $attempts++) {
    $channel->queue_declare('default.delay.1000', false, true, false, false, false, new AMQPTable([
        'x-dead-letter-exchange' => '', 'x-dead-letter-routing-key' => 'default', 'x-message-ttl' => 1000, 'x-expires' => 2000,
    ]));
    $released = microtime(true);
    $channel->basic_publish(job($attempts), '', 'default.delay.1000', true);
    $held->ack();
    $held = poll(fn () => $channel->basic_get('default'));
    same(microtime(true) - $released >= 0.99, true);
    same($held->get('application_headers')->getNativeData()['laravel'], ['attempts' => $attempts]);
}
$held->ack();
same($connection->channel()->queue_declare('default', true)[1], 0);
$connection->close();
echo "ok\n";
