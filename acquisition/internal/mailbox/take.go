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
	// Fetch hands each of the mails to the round.
	Fetch func(context.Context, *Round[ID], []ID) error
	// Finish, if not nil, deletes or moves mails that are on disk.
	Finish func(context.Context, *Round[ID], []ID) error
}

// A Round is one listing being taken.
type Round[ID comparable] struct {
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

// NewRound prepares to take a listing.
func NewRound[ID comparable](a *Account, l Listing[ID]) *Round[ID] {
	prefix := digest(strings.ToLower(a.Target.URL.Host), a.Target.User, l.Place)
	choice := digest(prefix, a.Emit, fmt.Sprintf("%q", a.Filter), readerVersion)
	return &Round[ID]{account: a, listing: l, prefix: prefix, unwanted: digest(choice, "unwanted"), unopened: digest(choice, "unopened")}
}

// digest keeps keys short, as there is one in memory for every mail.
func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return base64.RawStdEncoding.EncodeToString(sum[:9])
}

func (r *Round[ID]) key(id ID) string { return r.prefix + fmt.Sprint(id) }

func name[ID comparable](id ID) string { return fmt.Sprint("mail ", id) }

// A Fate is what has become of a mail, in this round or an earlier one.
type Fate int

// The fates.
const (
	NotTaken Fate = iota
	Stored
	Unwanted
	Unopened
)

// Fate tells what will be on disk once the intake has synced.
func (r *Round[ID]) Fate(id ID) Fate {
	switch in, text := r.account.intake, fmt.Sprint(id); {
	case in.Known(r.prefix + text):
		return Stored
	case in.Known(r.unwanted + text):
		return Unwanted
	case in.Known(r.unopened + text):
		return Unopened
	}
	return NotTaken
}

// Take stores the mails that are new, and finishes those that are stored.
func (r *Round[ID]) Take(ctx context.Context) error {
	in := r.account.intake
	listing := acquisition.Listing{Partial: r.listing.Partial}
	var ids []ID
	for _, id := range r.listing.IDs {
		switch text := fmt.Sprint(id); r.Fate(id) {
		case Unwanted:
			listing.Ignored = append(listing.Ignored, r.unwanted+text)
		case Unopened:
			listing.Ignored = append(listing.Ignored, r.unopened+text)
			r.reportUnopened(id)
		default:
			listing.Keys, ids = append(listing.Keys, r.prefix+text), append(ids, id)
		}
	}
	pick := func(batch []int) (picked []ID) {
		for _, i := range batch {
			picked = append(picked, ids[i])
		}
		return picked
	}
	listing.Fetch = func(ctx context.Context, batch []int) error { return r.fetch(ctx, pick(batch)) }
	if r.listing.Finish != nil {
		listing.Finish = func(ctx context.Context, batch []int) error { return r.listing.Finish(ctx, r, pick(batch)) }
	}
	return in.Take(ctx, listing)
}

var errNotSent = errors.New("the server lists it, but did not send it")

// fetch asks for a whole batch, and then by itself for each mail that did not
// come. Servers drop the connection over a mail that they cannot read, so one
// that fails on two good connections is at fault itself.
func (r *Round[ID]) fetch(ctx context.Context, batch []ID) error {
	r.pending = make(map[ID]bool, len(batch))
	for _, id := range batch {
		r.pending[id] = true
	}
	var cause error
	try := func(ids ...ID) error {
		if err := r.listing.Connect(ctx); err != nil {
			return err
		}
		cause = r.listing.Fetch(ctx, r, slices.Clone(ids))
		if cause != nil {
			// An answer that is out of step can be a line of a mail.
			cause = acquisition.Summarize(cause, cmp.Or(flow.Summary(cause), "the server did not send it properly"))
		}
		return cmp.Or(r.failure, ctx.Err())
	}
	if err := try(batch...); err != nil {
		return err
	}
	for _, id := range batch {
		for tries := 0; tries < 2 && r.pending[id]; tries++ {
			if err := try(id); err != nil {
				return err
			}
		}
		if r.pending[id] {
			r.SetAside(id, cmp.Or(cause, errNotSent))
		}
	}
	return r.listing.Connect(ctx)
}

// Fits sets a mail aside unless one of that size can be taken.
func (r *Round[ID]) Fits(id ID, size int64) bool {
	if size > r.account.MaxSize {
		r.SetAside(id, fmt.Errorf("at %d bytes, it is %w", size, acquisition.ErrTooLarge))
	}
	return size <= r.account.MaxSize
}

// Wants reports whether a mail with this header is worth fetching.
func (r *Round[ID]) Wants(ctx context.Context, id ID, header []byte) (bool, error) {
	if h, err := mail.ParseHeader(header); err != nil || r.account.Admits(h) {
		return true, nil
	}
	return false, r.put(ctx, id, r.unwanted, acquisition.Item{})
}

// Put stores a whole mail.
func (r *Round[ID]) Put(ctx context.Context, id ID, raw []byte) error {
	messages, err := mail.Messages(raw, r.account.Emit, &r.account.Filter)
	switch {
	case errors.Is(err, mail.ErrHiddenFiles):
		r.reportUnopened(id) // first, so that its other files count as no success
		return r.put(ctx, id, r.unopened, acquisition.Item{Messages: messages})
	case len(messages) == 0:
		return r.put(ctx, id, r.unwanted, acquisition.Item{})
	}
	return r.put(ctx, id, r.prefix, acquisition.Item{Messages: messages, Unreadable: err})
}

func (r *Round[ID]) reportUnopened(id ID) {
	why := acquisition.Summarize(mail.ErrHiddenFiles, mail.ErrHiddenFiles.Error()) // it quotes nothing of the mail
	r.account.intake.SetAside(r.unopened+fmt.Sprint(id), name(id), acquisition.Permanent(why))
}

func (r *Round[ID]) put(ctx context.Context, id ID, prefix string, item acquisition.Item) error {
	item.Key, item.Name = prefix+fmt.Sprint(id), name(id)
	delete(r.pending, id)
	r.failure = r.account.intake.Put(ctx, item)
	return r.failure
}

// Vanished passes over a mail that is no longer there.
func (r *Round[ID]) Vanished(id ID) { delete(r.pending, id) }

// SetAside leaves a mail on the server, and shows why in the flow's status.
func (r *Round[ID]) SetAside(id ID, why error) {
	delete(r.pending, id)
	r.account.intake.SetAside(r.key(id), name(id), why)
}

// Forget drops the keys of mails that are gone for good.
func (r *Round[ID]) Forget(ctx context.Context, ids []ID) error {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = r.key(id)
	}
	return r.account.intake.Forget(ctx, keys...)
}
