<?php
$hub = new Stomp('tcp://127.0.0.1:61613', 'guest', 'guest');
$hub->subscribe('/queue/orders', ['ack' => 'client', 'prefetch-count' => '10']);

while (true) {
    if ($frame = $hub->readFrame()) {
        echo $frame->body, "\n";
        $hub->ack($frame); // until now, a crash would put it back
    }
}
