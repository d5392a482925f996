package file

// A writerState says whether a program has a file open for writing.
type writerState int

const (
	unknown writerState = iota
	closed
	writing
)
