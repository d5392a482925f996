// Package amqp holds the tests that run stock AMQP clients against the built
// binary, and that compare it with RabbitMQ. They need the build tag interop.
package amqp
