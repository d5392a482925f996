<?php
// Two invited members, with the stomp extension and php-amqplib. Usage: member.php STOMP AMQP
require 'PhpAmqpLib/autoload.php';

use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Message\AMQPMessage;

function same($got, $want): void
{
    if ($got !== $want) {
        throw new Exception('got ' . var_export($got, true) . ', want ' . var_export($want, true));
    }
}

$m3 = new Stomp("tcp://$argv[1]", 'm3', 'password-of-m3');
$m3->setReadTimeout(60);
$m3->send('/topic/sluice.supervisory.c', '{"request": "join"}', ['receipt' => 'r']);

[$host, $port] = explode(':', $argv[2]);
$m4 = (new AMQPStreamConnection($host, $port, 'm4', 'password-of-m4'))->channel();
$m4->confirm_select();
$publish = function (string $topic, string $body) use ($m4) {
    $m4->basic_publish(new AMQPMessage($body), 'amq.topic', $topic);
    $m4->wait_for_pending_acks(60);
};
$next = fn (string $queue) => json_decode($m4->basic_get($queue, true)->body, true);
$publish('sluice.supervisory.c', '{"request": "join"}');
$publish('sluice.supervisory.c', '{"request": "dedicate"}');
same($next('sluice.inbox.m4')['notice'], 'invited');
same($next('sluice.inbox.m4')['result'], 'subscribed');
same($next('sluice.inbox.m4')['member']['mailboxes'][1]['inbox'], 'sluice.inbox.m4.c');

same($m3->send('/queue/sluice.outbox.m3', '{"n": 3}', ['channel' => 'c', 'receipt' => 'r']), true);
same($next('sluice.inbox.m4.c')['n'], 3);
$publish('sluice.channel.world', '"hello"');

$m3->subscribe('/queue/sluice.inbox.m3');
same([$m3->readFrame()->headers['type'], $m3->readFrame()->headers['type']], ['notice', 'reply']);
$frame = $m3->readFrame();
same([$frame->headers['channel'], $frame->headers['user-id'], $frame->body], ['world', 'm4', '"hello"']);
