<?php
// An exec step: hides all but the last four digits of an order's card number.

ini_set('display_errors', 'stderr'); // standard output is for answers alone

function handle(stdClass $message): array
{
    $order = json_decode($message->body, flags: JSON_THROW_ON_ERROR);
    if (isset($order->card)) {
        if (!preg_match('/^\d{12,19}$/', $order->card)) {
            return ['reject' => 'the card number must have 12 to 19 digits'];
        }
        $order->card = '****' . substr($order->card, -4);
        $message->body = json_encode($order, JSON_THROW_ON_ERROR);
    }
    return ['messages' => [$message]];
}

while (($line = fgets(STDIN)) !== false) {
    $request = json_decode($line, flags: JSON_THROW_ON_ERROR);
    echo json_encode(['seq' => $request->seq] + handle($request->message), JSON_THROW_ON_ERROR), "\n";
}
