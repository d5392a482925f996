//go:build !linux

package disk

import "os"

// SyncData is file.Sync.
func SyncData(file *os.File) error { return file.Sync() }

// StartWriting is advice that only Linux takes.
func StartWriting(*os.File) {}

// Uncache is advice that only Linux takes.
func Uncache(*os.File) {}

func startReading(*os.File, int64, int64) {}
