package replica

import (
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"sort"
	"sync"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/disk"
)

// JetStream adds the same number of bytes to long rows of records. Within such a row a byte's place follows from
// its offset and its record's number, so nothing need be remembered for each record. A row ends with its file, at
// a note of deletion, and where the number in the records' headers gains a digit.

// maxRuns bounds what a log remembers. A journal asks for one run for each of its pages.
const maxRuns = 1 << 15

var errNotInBlocks = errors.New("the record is not in the block files, or not yet")

// A row is records that follow each other in one file, each with the same lead.
type row struct {
	path        string
	first, last frame
	// Their contents are from offset up to endOffset of their run's.
	offset, endOffset int
}

// A run says where the records from one on are, as far as they have been asked for. It is never changed.
type run []row

// A locator finds records in a stream's block files. What it remembers may be stale, since a purge rewrites a block.
type locator struct {
	files fileStore

	mu    sync.Mutex
	paths []string
	runs  map[uint64]run // by their first record
}

// ReadParts implements journal.Log. It fails for a record that JetStream has yet to write to its file.
func (l *replicaLog) ReadParts(first uint64, parts []journal.Part) error {
	if len(parts) == 0 {
		return nil
	}
	if err := l.holds(first, parts[len(parts)-1].Seq); err != nil {
		return l.readError(first, err)
	}
	err := l.locator.readParts(first, parts)
	if err != nil {
		l.locator.forget(first)
		err = l.locator.readParts(first, parts)
	}
	if err != nil {
		return l.readError(first, err)
	}
	return nil
}

func (c *locator) readParts(first uint64, parts []journal.Part) error {
	rows, err := c.runUpTo(first, parts[len(parts)-1].Seq)
	for i := 0; err == nil && i < len(rows); i++ {
		n := sort.Search(len(parts), func(j int) bool { return parts[j].Seq > rows[i].last.seq })
		if n > 0 {
			err = rows[i].read(parts[:n])
		}
		parts = parts[n:]
	}
	return err
}

// read first makes sure that the row has not moved. It cannot while the file is open, because a rewritten block is a new file.
func (r row) read(parts []journal.Part) error {
	file, err := os.Open(r.path)
	if err != nil {
		return err
	}
	defer file.Close()
	if found, err := walkFrom(file, r.first.at).next(); err != nil || found != r.first {
		return errNotInBlocks
	}
	origin, overhead := r.first.at+int64(r.first.lead-r.offset), int64(r.first.lead+checksumSize)
	stretches := make([]disk.Stretch, len(parts))
	for i, p := range parts {
		stretches[i] = disk.Stretch{At: origin + int64(p.Offset) + overhead*int64(p.Seq-r.first.seq), Into: p.Into}
	}
	return disk.ReadScattered(file, stretches)
}

// runUpTo returns the run from first on, and reads records' heads if it has yet to reach last.
func (c *locator) runUpTo(first, last uint64) (run, error) {
	c.mu.Lock()
	rows := c.runs[first]
	c.mu.Unlock()
	if rows.next(first) > last {
		return rows, nil
	}
	rows = slices.Clone(rows)
	for rows.next(first) <= last {
		path, err := c.blockWith(rows.next(first))
		if err == nil {
			rows, err = rows.extend(path, rows.next(first), last)
		}
		if err != nil {
			return nil, err
		}
	}
	c.remember(first, rows)
	return rows, nil
}

// next returns the record that follows a run from first on.
func (r run) next(first uint64) uint64 {
	if len(r) == 0 {
		return first
	}
	return r[len(r)-1].last.seq + 1
}

// extend adds the record first, and as many of those up to last as the file has.
func (r run) extend(path string, first, last uint64) (run, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	w := walkFrom(file, 0)
	if len(r) > 0 && r[len(r)-1].path == path {
		w = walkFrom(file, r[len(r)-1].last.end())
	}
	for next := first; next <= last; {
		switch f, err := w.next(); {
		case errors.Is(err, io.EOF) && next > first:
			return r, nil
		case err != nil || f.seq > next:
			return nil, errNotInBlocks
		case f.seq == next:
			r, next = r.add(path, f), next+1
		}
	}
	return r, nil
}

func (r run) add(path string, f frame) run {
	var before row
	if len(r) > 0 {
		before = r[len(r)-1]
	}
	if before.path != path || before.last.end() != f.at || before.last.lead != f.lead {
		r = append(r, row{path: path, first: f, offset: before.endOffset})
	}
	r[len(r)-1].last, r[len(r)-1].endOffset = f, before.endOffset+f.size-f.lead-checksumSize
	return r
}

// blockWith lists the folder again only if the record may be in a file that is newer than the last list.
func (c *locator) blockWith(seq uint64) (string, error) {
	c.mu.Lock()
	paths := c.paths
	c.mu.Unlock()
	if i := searchBlocks(paths, seq); i >= 0 && i < len(paths)-1 {
		return paths[i], nil
	}
	paths, err := c.files.blocks()
	if err != nil {
		return "", err
	}
	c.mu.Lock()
	c.paths = paths
	c.mu.Unlock()
	if i := searchBlocks(paths, seq); i >= 0 {
		return paths[i], nil
	}
	return "", errNotInBlocks
}

func (c *locator) remember(first uint64, rows run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for other := range c.runs {
		if len(c.runs) < maxRuns {
			break
		}
		delete(c.runs, other)
	}
	c.runs[first] = rows
}

func (c *locator) forget(first uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.runs, first)
	c.paths = nil
}

func (c *locator) forgetBelow(floor uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.runs, func(first uint64, _ run) bool { return first < floor })
}
