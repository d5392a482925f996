//go:build !linux

package store

import "os"

func uncache(*os.File) {}
