// Package relay tests that a client of a cluster can use any node.
package relay
