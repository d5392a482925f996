package search

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/internal/rewrite"
	"github.com/sluicemq/sluice/core/internal/store"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
)

// show turns a stored message that a scan has found into what its user may see, and reports
// whether that is anything. It needs no lock.
func (sc *scanner) show(q store.Store, f *Match) (bool, error) {
	m := &f.Message
	if f.inferred != "" {
		m.Annotations = f.inferred
	}
	annotation.ForgetRoute(m)
	f.Stored, f.Size = *m, encryption.BodySize(m)
	if m.Seal != "" {
		sc.decrypt(q, f)
	}
	if !q.IsLog() {
		rewrite.NoteRelease(m, f.Entry.Due)
	}
	if len(sc.steps) == 0 || sc.withoutSteps {
		return true, nil
	}
	if f.Withheld != nil {
		return false, nil // the steps might hide its properties, and cannot tell without the body
	}
	shown, stopped := sc.steps.RunOut(m, sc.session.MaxMessageSize(), f.Encrypted || sc.encrypted)
	if stopped != nil && stopped.Deferred { // to leave it out would make the answer wrong
		return false, refusal.Deferral{Cause: refusal.New(refusal.Full, "message %d of %s cannot be shown now: %s", f.ID, q.Destination(), stopped.Summary())}
	}
	if shown == nil {
		return false, nil
	}
	shown.Annotations = m.Annotations
	f.Message, f.Size = *shown, len(shown.Body)
	return true, nil
}

// MissingKey is the property by which a scan names the key that a message lacks.
const MissingKey = "sluice_missing_key"

// decrypt opens a message that a scan has found, or else withholds its body.
func (sc *scanner) decrypt(q store.Store, f *Match) {
	m := &f.Message
	l := encryption.LabelOf(m)
	f.Encrypted, f.Label = true, l
	var err error
	if allowed, audience := sc.reader.MayRead(q, m, l); !allowed {
		f.NotReader, err = true, fmt.Errorf("it is only for the readers of %s", audience)
	} else {
		_, err = sc.keys.Open(m, false)
	}
	if err == nil {
		return
	}
	if missing, ok := errors.AsType[encryption.MissingKey](err); ok {
		m.Properties = append(slices.Clip(m.Properties), message.Property{Name: MissingKey, Value: message.String(missing.ID.String())})
	}
	m.Body, m.Seal = nil, ""
	f.Withheld = refusal.New(refusal.Forbidden, "the body of message %d is encrypted, and %v", f.ID, err)
}
