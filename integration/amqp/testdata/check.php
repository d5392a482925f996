<?php
// What the PHP scripts share.

function same($got, $want): void
{
    if ($got !== $want) {
        throw new LogicException('got ' . var_export($got, true) . ', want ' . var_export($want, true));
    }
}

function refused(int $code, callable $action): void
{
    try {
        $action();
    } catch (Exception $e) {
        same($e->getCode(), $code);
        return;
    }
    throw new LogicException("want a refusal with $code");
}

function poll(callable $attempt)
{
    while (!($result = $attempt())) {
        usleep(10000);
    }
    return $result;
}

return parse_url(getenv('AMQP_URL'));
