// Package acquisition brings items from outside into the hub. It holds the
// contract that a source fulfils, which is offered to outside programs, and the
// loop that runs one: schedules, triggers, reconnects, thresholds, and storing
// each item together with its key. It knows no far end's protocol.
package acquisition

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/endpoint"
)

// A Scheme declares one kind of source.
type Scheme struct {
	// Names are the URL schemes, such as imap and imaps.
	Names []string
	// Doc says in a sentence what the source takes.
	Doc string
	// Every is the polling period of a flow that states no schedule.
	Every time.Duration
	// New returns empty settings for the configuration to be decoded into.
	New func() Config
}

// A Config is a pointer to a source's settings struct, which embeds From inline.
type Config interface {
	// Common is supplied by the embedded From.
	Common() *From
	// Validate is supplied by From too; a struct with its own calls that first.
	Validate() error
	// NewSource returns a source for env.Target. It does not connect.
	NewSource(env Env) (Source, error)
}

// Env is what the hub tells a source.
type Env struct {
	// Flow is the flow's name.
	Flow string
	// Hub is the identity of the flow's virtual host: a random name that it keeps
	// for life. It is empty in a check or a probe.
	Hub string
	// To is where the flow's messages go.
	To message.Destination
	// Target is the one URL that this source is for. The loop fails over by
	// closing the source and making another.
	Target *endpoint.Target
	// Continuous says that Wait will be called, if the source is a Waiter.
	Continuous bool
	// Dir is where relative paths start.
	Dir string
	// MaxSize is the largest body that the hub takes.
	MaxSize int64
	// Figures returns the hub's own figures. It is nil during a probe.
	Figures func() []Figures
	Log     *slog.Logger
}

// Figures are the numbers of one thing that is monitored, such as a queue.
type Figures struct {
	Name   string
	Values message.Properties
}

// A Source fetches items. Its methods are called one at a time. After any
// error the loop closes it, backs off and makes a new one.
type Source interface {
	// Poll connects if need be, and hands what the far end has now to in: with
	// Take if the items can be listed, else with Put. It returns soon after ctx
	// ends. The loop syncs after it returns.
	Poll(ctx context.Context, in *Intake) error
	// Probe connects, logs in and looks, but takes and changes nothing.
	Probe(ctx context.Context) error
	Close() error
}

// A Waiter is a Source that can run continuously: IMAP IDLE, folder
// notifications, a subscription at a broker. The loop alternates Poll and Wait.
type Waiter interface {
	// Wait returns nil when there may be something that the last Poll did not
	// see, or when ctx ends, which leaves the source fit for the next Poll.
	Wait(ctx context.Context) error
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
