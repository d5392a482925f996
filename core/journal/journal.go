// Package journal is the write-ahead log of one virtual host, and the only
// package that knows how data is stored. It batches operations into records,
// syncs one record while the next fills, replays them, serves message bytes from
// a bounded cache, and reclaims space. It knows nothing of routing, consumers or
// time. It is not API.
//
// A Journal shares its owner's lock. Every method but Open and Close needs that
// lock held. These let go of it meanwhile: Wait, Throttle, Stage, Fetch, LoadPeek, Touch, Copy and
// Erase, and the unexported ones whose names end in Unlocking.
package journal

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"sync/atomic"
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
	// Purge drops every record below before.
	Purge(before uint64) error
	// Margin is how many bytes have to be appended after a record, for the appends that follow to share no file with it.
	Margin() int
	// Erase returns once the files that hold only purged records have left every disk.
	Erase(ctx context.Context) error
	Close() error
}

// MaxRecord is the size that no record exceeds.
const MaxRecord = 4 << 20

// A Record is on its way into a Log, which joins its two parts.
type Record struct{ Head, Body []byte }

// Size returns the length of the record.
func (r Record) Size() int { return len(r.Head) + len(r.Body) }

// AppendOne stores one record, and returns once it is synced.
func AppendOne(log Log, seq uint64, record []byte) error {
	_, err := log.Append(seq, []Record{{Body: record}})
	return err
}

// A Position is a point in the journal. Later operations have higher or equal ones.
type Position uint64

// An Owner holds the queue entries that the journal describes. Its methods are
// called with the lock held.
type Owner interface {
	// Insert, Remove and Clear repeat an operation during replay. The queue's
	// definition may come later in the journal, or never.
	Insert(queue uint64, e Entry)
	Remove(queue uint64, key Key)
	Clear(queue uint64, keep []Key)
	// Find returns an entry for the journal to read or change, or nil.
	Find(queue uint64, key Key) *Entry
	// Older visits at least the entries whose Ref is on page or an earlier one.
	// It may let go of the lock between visits.
	Older(page uint32, visit func(queue uint64, e *Entry))

	// Synced reports that Journal.Synced has advanced.
	Synced()
	// Loaded reports that a page for which Bytes failed may now be in memory.
	Loaded()
	// Failed reports that nothing more will be synced. Close and open again.
	Failed(err error)
}

// A Budget is the memory and disk that the journals of one hub share.
type Budget struct {
	// MemoryLimit is how many bytes of messages may stay in memory.
	MemoryLimit atomic.Int64

	memory, disk, journals atomic.Int64
}

// Memory returns how many bytes of messages are in memory.
func (b *Budget) Memory() int64 { return b.memory.Load() }

// Disk returns the size of all the journals.
func (b *Budget) Disk() int64 { return b.disk.Load() }

// Sizes tune a journal. Tests shrink them; none affects what can be read back.
type Sizes struct {
	Page   int // the unit of caching, and the largest batch
	Inline int // a larger message goes in chunks
	Chunk  int
	Purge  int // the least space worth a purge while busy
}

// DefaultSizes are the sizes for production. Two chunks fit one of JetStream's blocks.
var DefaultSizes = Sizes{Page: 2 << 20, Inline: 512 << 10, Chunk: 2<<20 - 4<<10, Purge: 32 << 20}

// ErrClosed is what waiting on a closed journal gives.
var ErrClosed = errors.New("the journal is closed")

// A Journal is an open, replayed log.
type Journal struct {
	log    Log
	mu     *sync.Mutex
	owner  Owner
	budget *Budget
	sizes  Sizes

	work          *sync.Cond // the committer waits here
	progress      *sync.Cond // a record was written, a page was loaded, or err was set
	wakeReclaimer chan struct{}
	stop          chan struct{}
	loads         chan struct{} // bounds the pages being read at once
	workers       sync.WaitGroup
	closing       bool
	err           error

	// Writing.
	active      *page           // takes operations
	batchAt     int             // where in it the open batch starts, or -1
	queued      []pendingRecord // complete, and waiting for the committer
	unwritten   int             // their bytes
	last        uint64          // the newest record, counting the open batch
	written     uint64
	synced      uint64 // the newest written record that ends no group halfway
	groupDepth  int    // depth of Begin
	groupOpen   bool   // the newest batch ended inside a group
	chunked     bool   // a chunk has come since a page of batches was begun
	urgent      bool   // the open batch holds more than removals, or someone waits for it
	lingering   bool   // a timer will make it so
	mark        Mark
	op          []byte // scratch
	pacer       pacer
	lastAdvance advancedValue

	// Reading and reclaiming.
	pages       map[uint32]*page
	lastPage    uint32
	recent      *page   // spares a map lookup for each message
	transient   *page   // takes messages that need no disk
	retired     []*page // full, and perhaps not yet written
	cache       list.List
	cached      int64
	extents     []extent
	size        int64
	replaying   bool
	spaceNeeded bool
	purging     bool
	backups     int    // backups under way
	eraseUpTo   uint64 // the records up to this one must be purged, however much copying that takes; see Erase

	tables          map[string]map[string]*item
	lastID, idLimit uint64
}

// New returns a journal that is ready to Open.
func New(log Log, mu *sync.Mutex, owner Owner, budget *Budget, sizes Sizes) *Journal {
	budget.journals.Add(1)
	return &Journal{
		log: log, mu: mu, owner: owner, budget: budget, sizes: sizes,
		work: sync.NewCond(mu), progress: sync.NewCond(mu),
		wakeReclaimer: make(chan struct{}, 1), stop: make(chan struct{}), loads: make(chan struct{}, 2),
		batchAt: -1, pages: map[uint32]*page{}, tables: map[string]map[string]*item{},
	}
}

// Open replays the log into the owner and starts to write. Call Close even if it fails.
func (j *Journal) Open() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.replay(); err != nil {
		return err
	}
	if err := j.loadIDLimit(); err != nil {
		return err
	}
	j.reserve(0)
	j.active.data[j.batchAt+1] |= startsRun
	j.reserveIDs()
	j.workers.Go(j.commitLoop)
	j.workers.Go(j.reclaimLoop)
	return j.Wait(j.Tail())
}

// OpenToRead is Open for a journal that will only be peeked into. It writes nothing.
func (j *Journal) OpenToRead() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.replay()
}

// Close syncs what is left and closes the log. It returns what made the journal fail, if anything did.
func (j *Journal) Close() error {
	j.mu.Lock()
	j.closing = true
	j.work.Signal()
	j.mu.Unlock()
	close(j.stop)
	j.workers.Wait()

	j.mu.Lock()
	defer j.mu.Unlock()
	j.budget.journals.Add(-1)
	j.budget.memory.Add(-j.cached)
	j.budget.disk.Add(-j.size)
	j.budget = new(Budget) // stragglers must not move the shared figures
	if errors.Is(j.err, ErrClosed) {
		return j.log.Close()
	}
	return errors.Join(j.err, j.log.Close())
}

func (j *Journal) fail(err error) {
	if j.err != nil {
		return
	}
	j.err = err
	j.work.Signal()
	j.progress.Broadcast()
	j.owner.Failed(err)
}

// withoutLock lets go of the lock while it runs work.
func (j *Journal) withoutLock(work func()) {
	j.mu.Unlock()
	defer j.mu.Lock()
	work()
}
