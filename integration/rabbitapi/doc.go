// Package rabbitapi holds the tests that compare the built binary's management API with RabbitMQ's,
// and that run RabbitMQ's tools against it. They need the build tag interop.
package rabbitapi
