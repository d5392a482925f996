// Package messages tests the built binary's operations on messages, and REST messaging.
package messages
