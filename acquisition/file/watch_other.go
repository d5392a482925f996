//go:build !linux

package file

// notifiesAll is false, since only Linux's notifications are relied on to be complete.
func notifiesAll(string) bool { return false }
