package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core/internal/annotation"
	"github.com/sluicemq/sluice/core/internal/encryption"
	"github.com/sluicemq/sluice/core/internal/prepared"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/refusal"
)

// TxStatus describes a transaction that holds work. An open one has an ID and a
// Connection, and a prepared one an XID.
type TxStatus struct {
	Host, User     string
	ID, Connection uint64
	XID            string
	// Since is when it was last used, or prepared.
	Since          time.Time
	Sends, Settles int
	// Messages are the first hundred.
	Messages []TxMessage
}

// A TxMessage is sent to a destination, or received from it. The send of an open
// transaction is in no queue yet, so it has a Message, of which the body is cut
// short or, if it is to be encrypted, left out with the derived values; and no ID.
type TxMessage struct {
	Destination message.Destination
	Sent        bool
	ID          uint64
	Message     *message.Message
}

const (
	maxTxMessages = 100
	maxTxBody     = 4 << 10
)

func (t *TxStatus) add(sent bool, describe func() TxMessage) {
	if sent {
		t.Sends++
	} else {
		t.Settles++
	}
	if len(t.Messages) < maxTxMessages {
		m := describe()
		m.Sent = sent
		t.Messages = append(t.Messages, m)
	}
}

// Transactions returns all of the hub's, oldest first. The caller decides who may see them.
func (b *Broker) Transactions() []TxStatus {
	var all []TxStatus
	b.eachConn(func(c *Conn) {
		for s := range c.sessions {
			for _, tx := range s.txs {
				if len(tx.sends)+len(tx.settles) > 0 {
					all = append(all, tx.status())
				}
			}
		}
	})
	for _, h := range b.allHosts() {
		h.mu.Lock()
		for p := range h.prepared.All() {
			all = append(all, h.statusOf(p))
		}
		_ = h.journal.Wait(h.journal.Tail()) // a journal that fails says so itself
		h.mu.Unlock()
	}
	slices.SortFunc(all, func(a, b TxStatus) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.XID, b.XID), cmp.Compare(a.ID, b.ID))
	})
	return all
}

func (tx *Tx) status() TxStatus {
	c := tx.session.conn
	status := TxStatus{Host: c.host.name, User: c.options.User.Name(), ID: tx.id, Connection: c.id, Since: tx.lastUsed}
	for _, send := range tx.sends {
		if len(send.placements) == 0 && send.again != nil {
			status.add(true, func() TxMessage { return c.host.showSend(*send.again, false) })
		}
		for _, p := range send.placements {
			status.add(true, func() TxMessage { return c.host.showSend(*p.message, message.Sealed(p.content.Head)) })
		}
	}
	for _, each := range tx.settles {
		if d := tx.session.unacked.withTag(each.tag); d != nil {
			status.add(false, func() TxMessage { return TxMessage{Destination: d.source(), ID: d.id} })
		}
	}
	return status
}

func (h *host) showSend(m message.Message, sealed bool) TxMessage {
	if sealed || h.sealerAhead(&m).Key != nil {
		encryption.TakeDerived(annotation.DerivationOf(&m), &m)
		m.Body, m.Seal = nil, ""
	}
	m.Body, m.Annotations = m.Body[:min(len(m.Body), maxTxBody)], ""
	return TxMessage{Destination: m.Destination, Message: m.Clone()}
}

func (h *host) statusOf(p *prepared.Tx) TxStatus {
	status := TxStatus{Host: h.name, User: p.User, XID: p.XID, Since: p.Since}
	for _, c := range p.Entries {
		if q := h.byID[c.Queue]; q != nil {
			status.add(c.Outcome == prepared.Sent, func() TxMessage { return TxMessage{Destination: q.Destination(), ID: c.Key.ID} })
		}
	}
	return status
}

// Abort rolls back an open transaction, whose owner is told the reason when it next
// uses it, and reports whether there was one. Only its owner can commit it.
func (b *Broker) Abort(id uint64, reason string) (found bool) {
	b.eachConn(func(c *Conn) {
		for s := range c.sessions {
			if i := slices.IndexFunc(s.txs, func(tx *Tx) bool { return tx.id == id }); i >= 0 {
				found = true
				s.txs[i].over = refusal.New(refusal.Invalid, "%s", reason)
				s.txs[i].end()
			}
		}
	})
	return found
}
