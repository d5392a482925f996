<?php
$hub = new Stomp('tcp://127.0.0.1:61613', 'guest', 'guest');
$hub->setReadTimeout(60);

// With a receipt, send returns once the message is on disk.
if (!$hub->send('/queue/orders', '{"id": 7}', ['content-type' => 'application/json', 'receipt' => 'order-7'])) {
    throw new RuntimeException($hub->error());
}
