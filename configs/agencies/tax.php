<?php
// Takes one request over STOMP, and answers it with an assessment.

function base64url(string $bytes): string
{
    return rtrim(strtr(base64_encode($bytes), '+/', '-_'), '=');
}

// A detached JWS: the body is signed, and left out of the result.
function sign(string $body): string
{
    $header = base64url('{"alg":"RS256"}');
    openssl_sign($header . '.' . base64url($body), $signature, file_get_contents(__DIR__ . '/keys/tax.key'), OPENSSL_ALGO_SHA256);
    return $header . '..' . base64url($signature);
}

$stomp = new Stomp('tcp://127.0.0.1:61613', 'tax', getenv('TAX_PASSWORD'));
$stomp->setReadTimeout(60);
$stomp->subscribe('/queue/tax.requests', ['ack' => 'client-individual']);
do {
    $frame = $stomp->readFrame();
} while (!$frame);
echo "signed by {$frame->headers['signed_by']}: $frame->body";

$request = new SimpleXMLElement($frame->body);
$answer = sprintf('<assessment declaration="%s" duty="%.2F"/>', $request['declaration'], 0.04 * (float) $request['total']);

// The request is acknowledged only if the answer is accepted.
$stomp->begin('t');
$stomp->send('/queue/customs.answers', $answer, ['content-type' => 'application/xml', 'jws' => sign($answer), 'transaction' => 't']);
$stomp->ack($frame, ['transaction' => 't']);
if (!$stomp->commit('t', ['receipt' => 'done'])) {
    fwrite(STDERR, $stomp->error() . "\n");
    exit(1);
}
