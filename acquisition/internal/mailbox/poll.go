package mailbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/internal/mail"
)

// A Listing is what a mailbox holds. An ID is a UID or a UIDL.
type Listing[ID comparable] struct {
	// Place is what, beside the server and the user, makes an ID unique.
	Place   string
	IDs     []ID
	Partial bool
	// Connect does nothing while the connection is good. It fails if the IDs have
	// lost their meaning.
	Connect func(context.Context) error
	// Fetch hands each of the mails to the poll.
	Fetch func(context.Context, *Poll[ID], []ID) error
	// Finish, if not nil, deletes or moves mails that are on disk.
	Finish func(context.Context, *Poll[ID], []ID) error
}

// A Poll takes the mail of one listing.
type Poll[ID comparable] struct {
	account *Account
	listing Listing[ID]
	prefix  string
	// unwanted starts the key under which a mail that gave no message is
	// remembered. Such a mail is neither fetched again nor finished, and other
	// settings look at it afresh.
	unwanted string
	// unopened does the same for a mail in which wanted files may be hidden. Any
	// that were found are stored with that key, and the mail is set aside.
	unopened string
	pending  map[ID]bool
	failure  error // the hub's, as against the server's
}

// readerVersion changes when package mail learns to find more files, so that the
// mail that was passed over is looked at again.
const readerVersion = "2"

// NewPoll prepares to take a listing.
func NewPoll[ID comparable](a *Account, l Listing[ID]) *Poll[ID] {
	prefix := digest(strings.ToLower(a.Target.URL.Host), a.Target.User, l.Place)
	settingsDigest := digest(prefix, a.Emit, fmt.Sprintf("%q", a.Filter), readerVersion)
	return &Poll[ID]{account: a, listing: l, prefix: prefix, unwanted: digest(settingsDigest, "unwanted"), unopened: digest(settingsDigest, "unopened")}
}

// digest keeps keys short, as there is one in memory for every mail.
func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return base64.RawStdEncoding.EncodeToString(sum[:9])
}

func (p *Poll[ID]) key(id ID) string { return p.prefix + fmt.Sprint(id) }

func name[ID comparable](id ID) string { return fmt.Sprint("mail ", id) }

// An Outcome is what has become of a mail, in this poll or an earlier one.
type Outcome int

// The outcomes.
const (
	NotTaken Outcome = iota
	Stored
	Unwanted
	Unopened
)

// Outcome returns what has become of a mail, counting writes that are not on disk yet.
func (p *Poll[ID]) Outcome(id ID) Outcome {
	switch in, text := p.account.intake, fmt.Sprint(id); {
	case in.Known(p.prefix + text):
		return Stored
	case in.Known(p.unwanted + text):
		return Unwanted
	case in.Known(p.unopened + text):
		return Unopened
	}
	return NotTaken
}

// Take stores the mails that are new, and finishes those that are stored.
func (p *Poll[ID]) Take(ctx context.Context) error {
	in := p.account.intake
	listing := acquisition.Listing{Partial: p.listing.Partial}
	var ids []ID
	for _, id := range p.listing.IDs {
		switch text := fmt.Sprint(id); p.Outcome(id) {
		case Unwanted:
			listing.Ignored = append(listing.Ignored, p.unwanted+text)
		case Unopened:
			listing.Ignored = append(listing.Ignored, p.unopened+text)
			p.reportUnopened(id)
		default:
			listing.Keys, ids = append(listing.Keys, p.prefix+text), append(ids, id)
		}
	}
	pick := func(batch []int) (picked []ID) {
		for _, i := range batch {
			picked = append(picked, ids[i])
		}
		return picked
	}
	listing.Fetch = func(ctx context.Context, batch []int) error { return p.fetch(ctx, pick(batch)) }
	if p.listing.Finish != nil {
		listing.Finish = func(ctx context.Context, batch []int) error { return p.listing.Finish(ctx, p, pick(batch)) }
	}
	return in.Take(ctx, listing)
}

var errNotSent = errors.New("the server lists it, but did not send it")

// fetch asks for a whole batch, and then by itself for each mail that did not
// come. Servers drop the connection over a mail that they cannot read, so one
// that fails on two good connections is at fault itself.
func (p *Poll[ID]) fetch(ctx context.Context, batch []ID) error {
	p.pending = make(map[ID]bool, len(batch))
	for _, id := range batch {
		p.pending[id] = true
	}
	var cause error
	try := func(ids ...ID) error {
		if err := p.listing.Connect(ctx); err != nil {
			return err
		}
		cause = p.listing.Fetch(ctx, p, slices.Clone(ids))
		if cause != nil {
			// An answer that is out of step can be a line of a mail.
			cause = acquisition.Summarize(cause, cmp.Or(flow.Summary(cause), "the server did not send it properly"))
		}
		return cmp.Or(p.failure, ctx.Err())
	}
	if err := try(batch...); err != nil {
		return err
	}
	for _, id := range batch {
		for tries := 0; tries < 2 && p.pending[id]; tries++ {
			if err := try(id); err != nil {
				return err
			}
		}
		if p.pending[id] {
			p.SetAside(id, cmp.Or(cause, errNotSent))
		}
	}
	return p.listing.Connect(ctx)
}

// CheckSize reports whether a mail of that size can be taken. If not, it sets the mail aside.
func (p *Poll[ID]) CheckSize(id ID, size int64) bool {
	if size > p.account.MaxSize {
		p.SetAside(id, fmt.Errorf("at %d bytes, it is %w", size, acquisition.ErrTooLarge))
	}
	return size <= p.account.MaxSize
}

// Wants reports whether a mail with this header is worth fetching.
func (p *Poll[ID]) Wants(ctx context.Context, id ID, header []byte) (bool, error) {
	if h, err := mail.ParseHeader(header); err != nil || p.account.MatchesHeader(h) {
		return true, nil
	}
	return false, p.put(ctx, id, p.unwanted, acquisition.Item{})
}

// Put stores a whole mail.
func (p *Poll[ID]) Put(ctx context.Context, id ID, raw []byte) error {
	messages, err := mail.Messages(raw, p.account.Emit, &p.account.Filter)
	switch {
	case errors.Is(err, mail.ErrHiddenFiles):
		p.reportUnopened(id) // first, so that its other files count as no success
		return p.put(ctx, id, p.unopened, acquisition.Item{Messages: messages})
	case len(messages) == 0:
		return p.put(ctx, id, p.unwanted, acquisition.Item{})
	}
	return p.put(ctx, id, p.prefix, acquisition.Item{Messages: messages, Unreadable: err})
}

func (p *Poll[ID]) reportUnopened(id ID) {
	why := acquisition.Summarize(mail.ErrHiddenFiles, mail.ErrHiddenFiles.Error()) // it quotes nothing of the mail
	p.account.intake.SetAside(p.unopened+fmt.Sprint(id), name(id), acquisition.Permanent(why))
}

func (p *Poll[ID]) put(ctx context.Context, id ID, prefix string, item acquisition.Item) error {
	item.Key, item.Name = prefix+fmt.Sprint(id), name(id)
	delete(p.pending, id)
	p.failure = p.account.intake.Put(ctx, item)
	return p.failure
}

// Vanished passes over a mail that is no longer there.
func (p *Poll[ID]) Vanished(id ID) { delete(p.pending, id) }

// SetAside leaves a mail on the server, and shows why in the flow's status.
func (p *Poll[ID]) SetAside(id ID, why error) {
	delete(p.pending, id)
	p.account.intake.SetAside(p.key(id), name(id), why)
}

// Forget drops the keys of mails that are gone for good.
func (p *Poll[ID]) Forget(ctx context.Context, ids []ID) error {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = p.key(id)
	}
	return p.account.intake.Forget(ctx, keys...)
}
