// Package gateway tests the built binary as an operator meets it: starting,
// listening, reloading and stopping, and the HTTP API. It is not API.
package gateway
