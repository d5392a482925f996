// Package faults tests the built binary among bad neighbours and short of
// resources: others must be served, and nothing confirmed may be lost. It is not API.
package faults
