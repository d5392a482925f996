// Package cluster tests clusters of real sluice processes from outside: what
// survives a failover, changes of membership, and a seeded schedule of faults.
package cluster
