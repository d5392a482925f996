<?php
// Usage: php ask.php bolt
$hub = new Stomp('tcp://127.0.0.1:61613', 'guest', 'guest');
$hub->setReadTimeout(60);

// The temporary queue is this connection's own, and the question expires when nobody waits for it any more.
$hub->send('/queue/prices', $argv[1], ['reply-to' => '/temp-queue/answers', 'expiration' => '60000']);
$answer = $hub->readFrame() ?: throw new RuntimeException('no answer; is answer.py running?');
echo $answer->body, "\n";
