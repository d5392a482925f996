// Package conformance runs the same cases through every listener of the built binary.
//
// cases_test.go has the cases, and suite_test.go the interfaces that they use. A new listener
// adds one file, whose test calls run with a client that has those of them that its protocol can.
package conformance
