<?php
// Symfony Messenger's own transport, worker and retry listener.
require 'Symfony/Component/Messenger/autoload.php';
require 'Symfony/Component/Messenger/Bridge/Amqp/autoload.php';
require 'Symfony/Component/EventDispatcher/autoload.php';
require 'Symfony/Component/DependencyInjection/autoload.php';
require __DIR__ . '/check.php';

use Symfony\Component\DependencyInjection\ServiceLocator;
use Symfony\Component\EventDispatcher\EventDispatcher;
use Symfony\Component\Messenger as M;

final class Job
{
    public function __construct(public string $name, public int $failures = 0) {}
}

$transport = (new M\Bridge\Amqp\Transport\AmqpTransportFactory())
    ->createTransport(getenv('AMQP_URL'), ['confirm_timeout' => 60], new M\Transport\Serialization\PhpSerializer());
$transports = new ServiceLocator(['async' => fn () => $transport]);
$runs = [];
$bus = new M\MessageBus([
    new M\Middleware\SendMessageMiddleware(new M\Transport\Sender\SendersLocator([Job::class => ['async']], $transports)),
    new M\Middleware\HandleMessageMiddleware(new M\Handler\HandlersLocator([Job::class => [function (Job $job) use (&$runs) {
        $runs[$job->name][] = microtime(true);
        if (count($runs[$job->name]) <= $job->failures) {
            throw new RuntimeException('not yet');
        }
    }]])),
]);
$events = new EventDispatcher();
$events->addSubscriber(new M\EventListener\SendFailedMessageForRetryListener(
    $transports, new ServiceLocator(['async' => fn () => new M\Retry\MultiplierRetryStrategy(2, 200, 2)])));
$events->addSubscriber(new M\EventListener\StopWorkerOnMessageLimitListener(8));

$start = microtime(true);
$bus->dispatch(new Job('plain'));
$bus->dispatch(new Job('delayed'), [new M\Stamp\DelayStamp(500)]);
$bus->dispatch(new Job('flaky', 2));
$bus->dispatch(new Job('hopeless', 99));
(new M\Worker(['async' => $transport], $bus, $events))->run(['sleep' => 10000]);

ksort($runs);
same(array_map('count', $runs), ['delayed' => 1, 'flaky' => 3, 'hopeless' => 3, 'plain' => 1]);
same($runs['delayed'][0] - $start >= 0.49, true);
same([$runs['flaky'][1] - $runs['flaky'][0] >= 0.19, $runs['flaky'][2] - $runs['flaky'][1] >= 0.39], [true, true]);
same($transport->getMessageCount(), 0);
echo "ok\n";
