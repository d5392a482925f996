<?php
// Drives the hub with PHP's stomp extension. Usage: pecl.php HOST PORT

// The default of 2 s also covers the login, which a busy machine can exceed.
ini_set('stomp.default_read_timeout_sec', '60');

function connect(...$login): Stomp
{
    global $argv;
    return new Stomp("tcp://$argv[1]:$argv[2]", ...$login);
}

function same($want, $got, string $what): void
{
    if ($want !== $got) {
        fwrite(STDERR, "$what: got " . var_export($got, true) . ', want ' . var_export($want, true) . "\n");
        exit(1);
    }
}

$sender = connect();
same(true, $sender->getSessionId() != '', 'a session without a login');
$binary = "a\0b\n\0";
same(true, $sender->send('/queue/php', 'first', ['receipt' => 'r1', 'path' => 'C:\new', 'persistent' => 'true']), 'a receipt');
same(true, $sender->send('/queue/php', $binary, ['receipt' => 'r2', 'content-length' => (string) strlen($binary)]), 'a receipt');
foreach (['abort', 'commit'] as $end) {
    $sender->begin('t');
    same(true, $sender->send('/queue/php', $end, ['transaction' => 't', 'receipt' => 'r3']), 'a receipt in a transaction');
    same(true, $sender->$end('t', ['receipt' => 'r4']), $end);
}

$consumer = connect('guest', 'guest');
$consumer->subscribe('/queue/php', ['activemq.prefetchSize' => '1']);
$frame = $consumer->readFrame();
same(['first', 'C:\new'], [$frame->body, $frame->headers['path']], 'the first message');
same(false, isset($frame->headers['receipt']), 'a receipt passed on');
$consumer->ack($frame);
$frame = $consumer->readFrame();
same($binary, $frame->body, 'a binary body');
$consumer->nack($frame);
$frame = $consumer->readFrame();
same([$binary, 'true'], [$frame->body, $frame->headers['redelivered']], 'a second delivery');
$consumer->ack($frame);
$frame = $consumer->readFrame();
same('commit', $frame->body, 'the committed message');
same(true, $consumer->unsubscribe('/queue/php', ['receipt' => 'r5']), 'unsubscribing by destination');
unset($consumer);

$sender->subscribe('/queue/php');
same('commit', $sender->readFrame()->body, 'the message that was left unacknowledged');

try {
    connect('guest', 'wrong');
    same('an exception', 'a connection', 'a wrong password');
} catch (StompException $e) {
    same(true, str_contains($e->getMessage(), 'password'), $e->getMessage());
}
