package manage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/search"
	"github.com/sluicemq/sluice/internal/archive"
)

const maxReplacements = 100_000

// replacements pair the messages of a replace-only import with those in the queue.
// A nil one replaces nothing.
type replacements struct {
	inOrder []*replacement
	// byName has those with a message id of the sender's, and byID those with the hub's.
	byName, byID map[string]*replacement
}

type replacement struct {
	line     int
	name, id string
	// received keeps a message from matching an unrelated one that has the same id in this hub.
	received time.Time
	// exact is the message that has the hub's id. named is one of the sameName messages that have the sender's id.
	exact, named candidate
	sameName     int
}

type candidate struct {
	id    uint64
	state string
}

func (r *replacement) found() candidate { return cmp.Or(r.exact, r.named) }

func (all *replacements) add(entry archive.Entry) error {
	if all == nil {
		return nil
	}
	r := &replacement{line: entry.Line, name: entry.Message.ID, id: entry.ID, received: entry.Message.Received}
	switch {
	case len(all.inOrder) == maxReplacements:
		return fmt.Errorf("a replace-only import may have %d messages", maxReplacements)
	case r.name == "" && r.id == "":
		return errors.New("the message has no id, so there is none that it could replace")
	case r.id != "" && all.byID[r.id] != nil, r.id == "" && all.byName[r.name] != nil:
		return fmt.Errorf("an earlier message of the file has the id %.80q too", cmp.Or(r.id, r.name))
	}
	all.inOrder = append(all.inOrder, r)
	if r.id != "" {
		all.byID[r.id] = r
	}
	if r.name != "" {
		all.byName[r.name] = r
	}
	return nil
}

// find looks for the waiting message that each of the file's replaces, and fails if one has none or several.
func (all *replacements) find(ctx context.Context, session *broker.Session, in message.Destination) error {
	if all == nil {
		return nil
	}
	for f, err := range session.Scan(ctx, search.Query{In: in}) {
		if err != nil {
			return err
		}
		id, this := strconv.FormatUint(f.ID, 10), candidate{f.ID, f.State}
		if r := all.byID[id]; r != nil && r.name == f.Message.ID && (r.received.IsZero() || r.received.Equal(f.Message.Received)) {
			r.exact = this
		} else if r := all.byName[cmp.Or(f.Message.ID, id)]; r != nil {
			r.named, r.sameName = this, r.sameName+1
		}
	}
	for _, r := range all.inOrder {
		var err error
		switch name, found := cmp.Or(r.name, r.id), r.found(); {
		case found.id == 0:
			err = fmt.Errorf("%s has no message %.80q to replace", in, name)
		case r.exact.id == 0 && r.sameName > 1:
			err = fmt.Errorf("%s has %d messages with the id %.80q", in, r.sameName, name)
		case found.state == "unacknowledged" || found.state == "transaction" || found.state == "expired":
			err = fmt.Errorf("message %.80q cannot be replaced while its state is %s", name, found.state)
		}
		if err != nil {
			return &archive.Fault{Line: r.line, Err: err}
		}
	}
	return nil
}

// id returns what the file's message of that index replaces, or 0.
func (all *replacements) id(index int) uint64 {
	if all == nil {
		return 0
	}
	return all.inOrder[index].found().id
}
