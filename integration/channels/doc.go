// Package channels tests members and channels with stock clients.
package channels
