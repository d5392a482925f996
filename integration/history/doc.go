// Package history tests auditing, retention and tracking in the built binary. It is not API.
package history
