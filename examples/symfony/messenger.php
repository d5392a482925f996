<?php
// Dispatches a message and handles it, with the Messenger component alone. In a Symfony
// application, the one change is MESSENGER_TRANSPORT_DSN in .env, set to this:
$dsn = 'amqp://guest:guest@127.0.0.1:5672/%2f/messages?confirm_timeout=60';

// With Composer: vendor/autoload.php
require 'Symfony/Component/Messenger/autoload.php';
require 'Symfony/Component/Messenger/Bridge/Amqp/autoload.php';
require 'Symfony/Component/EventDispatcher/autoload.php';

use Symfony\Component\EventDispatcher\EventDispatcher;
use Symfony\Component\Messenger as M;

final class ShipOrder
{
    public function __construct(public int $id) {}
}

$transport = new M\Bridge\Amqp\Transport\AmqpTransport(M\Bridge\Amqp\Transport\Connection::fromDsn($dsn));
$transport->send(new M\Envelope(new ShipOrder(7)));

$handlers = new M\Handler\HandlersLocator([ShipOrder::class => [fn (ShipOrder $order) => print "shipping order $order->id\n"]]);
$events = new EventDispatcher();
$events->addSubscriber(new M\EventListener\StopWorkerOnMessageLimitListener(1));
(new M\Worker(['async' => $transport], new M\MessageBus([new M\Middleware\HandleMessageMiddleware($handlers)]), $events))->run();
