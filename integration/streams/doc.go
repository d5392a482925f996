// Package streams has the black-box tests of stream queues. Those beside RabbitMQ are in integration/amqp and integration/stomp.
package streams
