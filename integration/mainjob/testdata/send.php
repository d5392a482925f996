<?php
// Usage: send.php HOST:PORT TO SUBJECT TEXT. Sends one message to /queue/mail.
[, $address, $to, $subject, $text] = $argv;

$stomp = new Stomp("tcp://$address");
$stomp->setReadTimeout(60);
if (!$stomp->send('/queue/mail', $text, ['to' => $to, 'subject' => $subject, 'receipt' => 'sent'])) {
    fwrite(STDERR, $stomp->error() . "\n");
    exit(1);
}
