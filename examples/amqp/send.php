<?php
require 'PhpAmqpLib/autoload.php'; // with Composer: vendor/autoload.php

use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Message\AMQPMessage;

$hub = new AMQPStreamConnection('127.0.0.1', 5672, 'guest', 'guest');
$channel = $hub->channel();
$channel->queue_declare('orders', durable: true, auto_delete: false);
$channel->confirm_select();
$channel->set_nack_handler(fn () => throw new RuntimeException('the hub refused the order'));

$channel->basic_publish(new AMQPMessage('{"id": 7}', ['content_type' => 'application/json', 'delivery_mode' => 2]), '', 'orders');
$channel->wait_for_pending_acks(); // the message is on disk
$hub->close();
