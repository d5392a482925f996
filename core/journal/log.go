package journal

import (
	"context"
	"errors"
	"io"
)

// A Log is a numbered sequence of records on stable storage.
type Log interface {
	// Bounds returns the oldest and newest record. With none, first is last+1;
	// a new log gives 1 and 0.
	Bounds() (first, last uint64, err error)
	// Append stores the first of the records as number first, which must be last+1, and as
	// many of the others as it can put under the same sync. It returns how many, once they
	// are synced. An error means that the outcome is unknown. Calls do not overlap, and
	// Append keeps nothing.
	Append(first uint64, records []Record) (stored int, err error)
	// Read passes on every record from first to last, in order, or fails. A record
	// is valid only during the call. Read may overlap any other call.
	Read(first, last uint64, each func(seq uint64, record []byte) error) error
	// ReadParts fills parts of the records from first on, which are in order, and reads little else. It is a short cut
	// that checks nothing: the caller does, and turns to Read if a part is wrong or the call fails. It may overlap any other call.
	ReadParts(first uint64, parts []Part) error
	// Purge drops every record below before.
	Purge(before uint64) error
	// Margin is how many bytes have to be appended after a record, for the appends that follow to share no file with it.
	Margin() int
	// Erase returns once the files that hold only purged records have left every disk.
	Erase(ctx context.Context) error
	// IndexFiles returns where this machine keeps the log's index. With nil, the index stays in memory.
	IndexFiles() IndexFiles
	Close() error
}

// A Scrubbed Log checks its records in the background.
type Scrubbed interface {
	// Damage returns what has been found among the records that are still needed, or nil.
	Damage() error
}

// Damage returns what the log has found wrong with records that nobody has needed yet, or nil.
func (j *Journal) Damage() error {
	if log, scrubbed := j.log.(Scrubbed); scrubbed {
		return log.Damage()
	}
	return nil
}

// ErrDamaged is matched by the error of a read that has found a record damaged or missing.
var ErrDamaged = errors.New("stored data is damaged")

// MaxRecord is the size that no record exceeds.
const MaxRecord = 4 << 20

// A Record is on its way into a Log, which joins its two parts.
type Record struct{ Head, Body []byte }

// Size returns the length of the record.
func (r Record) Size() int { return len(r.Head) + len(r.Body) }

// A Part is some bytes of one record.
type Part struct {
	Seq uint64
	// Offset is where they begin, if the records from the call's first on are laid end to end.
	Offset int
	Into   []byte
}

// IndexFiles hold what a journal can work out again from its log: a file of blocks, and a checkpoint that names
// some of them. The journal checks all that it reads from them, so they may be lost, stale or damaged.
type IndexFiles interface {
	io.ReaderAt
	io.WriterAt
	Truncate(size int64) error
	// Checkpoint returns the checkpoint, or nil if there is none.
	Checkpoint() ([]byte, error)
	// SetCheckpoint syncs the blocks, and then replaces the checkpoint whole. With nil it removes that.
	SetCheckpoint(data []byte) error
}

// AppendOne stores one record, and returns once it is synced.
func AppendOne(log Log, seq uint64, record []byte) error {
	_, err := log.Append(seq, []Record{{Body: record}})
	return err
}
