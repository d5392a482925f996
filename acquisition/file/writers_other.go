//go:build !linux

package file

import "os"

// Only Linux tells who has a file open.

func probeLease(*os.File) writerState { return unknown }

type writers struct{}

func (*writers) watch(string)               {}
func (*writers) stateOf(string) writerState { return unknown }
func (*writers) readEvents()                {}
func (*writers) close()                     {}
