<?php
require 'PhpAmqpLib/autoload.php'; // with Composer: vendor/autoload.php

use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Message\AMQPMessage;

$hub = new AMQPStreamConnection('127.0.0.1', 5672, 'guest', 'guest');
$channel = $hub->channel();
$channel->queue_declare('orders', durable: true, auto_delete: false);
$channel->basic_qos(0, 10, false);

$channel->basic_consume('orders', callback: function (AMQPMessage $message) {
    echo $message->getBody(), "\n";
    $message->ack(); // until now, a crash would put it back
});
$channel->consume();
