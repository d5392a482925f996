package acquisition

import (
	"context"
	"errors"
	"time"

	"github.com/sluicemq/sluice/core/message"
)

// An Intake is how a source hands items to the hub. It stays the same for as long as
// the source lives. State and SetState may be called from any goroutine and at
// any time; the other methods, only by Poll.
//
// The hub implements it, and a release may add methods, so a stand-in for a
// test should embed it.
type Intake interface {
	// Take does all that a listing calls for. It finishes the items that were stored
	// before, fetches the new ones in batches, finishes each batch once it is on
	// disk, and forgets the keys that the far end no longer has. If the backlog
	// stops it part-way, or the target has no subscriber, it returns nil and the loop
	// polls again later. A Poll calls it once at most.
	Take(ctx context.Context, l Listing) error

	// Put queues an item to be stored, together with whatever else is waiting. It
	// blocks while a threshold holds the flow back. An item with a body above
	// Env.MaxSize is set aside, or, if it has no key, refused with ErrTooLarge.
	// After ctx has ended Put may return that error, but the flow stores the item before it stops.
	Put(ctx context.Context, item Item) error

	// NewBody waits until the hub has memory for a body of that size, and returns an empty slice with that
	// capacity. Call it before fetching a large item, and make it the body of the first message in the next Put,
	// which spares it a copy. The memory is not cleared: only append to it.
	NewBody(ctx context.Context, size int) ([]byte, error)

	// Sync returns once every item put so far is on disk. Only then may the source
	// acknowledge, delete or move them at the far end. Within a Take, that goes only for those that are
	// then Known: one on which steps have failed may be held, which leaves it for a later Take.
	Sync(ctx context.Context) error

	// Known reports whether an item with this key has been put, in this run of the hub or an earlier one.
	Known(key string) bool

	// Forget drops the keys of items that are gone for good from the far end,
	// sooner than the next listing would.
	Forget(ctx context.Context, keys ...string) error

	// SetAside leaves an item at the far end and shows why in the flow's status,
	// until a later listing no longer has that trouble with it. With an empty key it
	// shows until the next good poll. The flow is unhealthy meanwhile. The item is
	// fetched again at each poll, unless why is ErrTooLarge or comes from Permanent.
	SetAside(key, name string, why error)

	// Settled reports whether this source's last Take left nothing to try again. If
	// so, and the far end says that nothing has changed, Poll need not list it.
	Settled() bool

	// Requested reports whether an operator or a trigger has asked for this poll. A source
	// that trusts notifications between its listings should then list.
	Requested() bool

	// State returns the value last given that name, by SetState or with an item, or nil.
	State(name string) []byte

	// SetState returns once the value is on disk; nil deletes it.
	SetState(ctx context.Context, name string, value []byte) error

	// Again asks for another poll after d at the latest, whatever the schedule.
	Again(d time.Duration)

	// Trace yields the W3C Trace Context headers of the request that this poll serves, if any.
	Trace(yield func(name, value string) bool)
}

// An Item is one thing taken from the far end. Its messages, key and state are
// stored in one atomic write.
type Item struct {
	// Key identifies the item for as long as the far end lists it. It is empty
	// for an item that is never listed, such as a broker's delivery.
	Key string
	// Name is what an operator would call the item; the default is Key.
	Name string
	// Messages are none, one or several. The loop owns them from Put on, and
	// sets their destination.
	Messages []*message.Message
	// Unreadable, if not nil, says why the item could not be parsed. Messages
	// then hold it as it came, and are dead-lettered.
	Unreadable error
	// Expendable says that nothing is lost if no subscriber is there for the messages, as with a
	// reading or a broadcast. Any other item waits for one. In a Take it is the listing's Finish that
	// tells: items that stay at the far end do not wait.
	Expendable bool
	// OnlyCopy says that the far end may have let go of the item already. It then waits for a subscriber
	// in any Take, and if the flow stops while it waits, it becomes a dead letter.
	OnlyCopy bool
	// State holds values for Intake.State to return from now on; nil deletes one.
	State map[string][]byte
	// Stored, if not nil, is called once the item is on disk, in order and on
	// another goroutine. A source that would rather not be called uses Sync.
	Stored func()
}

// A Listing is what a far end holds, for Intake.Take.
type Listing struct {
	// Keys are the items to take, in order, whether taken before or not.
	Keys []string
	// Ignored are the keys of items that are there but not wanted now. They are
	// not forgotten.
	Ignored []string
	// Partial says that the far end may hold more, so no key is forgotten.
	Partial bool
	// Unseen, if not nil, reports the keys that this listing can say nothing about,
	// such as those in a subfolder that could not be read. They are not forgotten.
	Unseen func(key string) bool
	// Fetch calls Put or SetAside for each of a batch of new items, given as
	// indexes into Keys. It passes over one that has vanished.
	Fetch func(ctx context.Context, batch []int) error
	// Finish, if not nil, deletes or moves a batch of items that are on disk,
	// including those stored before a crash. It never gets one that was set aside.
	Finish func(ctx context.Context, batch []int) error
}

// ErrTooLarge marks an item above Env.MaxSize. One that is set aside with it is
// not fetched again; any other is, at the next poll.
var ErrTooLarge = errors.New("larger than limits.max_message_size")

// ErrPermanent is what the errors of Permanent match.
var ErrPermanent = errors.New("another try would end the same way")

// Permanent marks a reason for SetAside that another try would not change, such as content that
// cannot be opened. The item shows in the status for as long as it is listed, and is not fetched
// again until the flow restarts.
func Permanent(why error) error { return permanent{why} }

type permanent struct{ error }

func (p permanent) Unwrap() []error { return []error{p.error, ErrPermanent} }
