package broker

import (
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/message"
)

// A connection's open transactions may hold this much, or twice the largest
// message if that is more. Each operation counts txOverhead on top of its size.
const (
	maxTxBytes = 256 << 20
	txOverhead = 512
)

// A Tx collects sends, settlements and source keys, which take effect together or,
// even across a crash, not at all. It is over after Commit or Rollback.
type Tx struct {
	// Number, if set before Commit, is the commit's place in the connection's series.
	Number uint64

	id       uint64
	session  *Session
	sends    []*txSend
	settles  []txSettle
	keys     []txKey
	size     int64
	lastUsed time.Time
	idleFrom time.Duration // the same moment, in uptime
	busy     bool          // its message is with the steps, or with a costly selector
	over     error
	guard    guard // of the dead letter that it sends again
}

type txSend struct {
	message message.Message
	content journal.Content
	grave   *grave // set for a dead letter
	// queues is set for what has come out of steps, which was routed on the way.
	queues []string
	// The first that a message has become holds its de-duplication key, for so many sends.
	dedupHash string
	covers    int
	origin    provenance
}

type txSettle struct {
	tag        uint64
	settlement Settlement
}

type txKey struct {
	scope, key, value string
	forget            bool
}

var errTxOver = refuse(Invalid, "the transaction is over")

// Begin starts a transaction. A session may have several.
func (s *Session) Begin() *Tx {
	s.enter()
	defer s.leave()
	tx := &Tx{id: s.conn.host.broker.lastID.Add(1), session: s, over: s.ended()}
	if tx.over == nil {
		s.txs = append(s.txs, tx)
	}
	return tx
}

// grow accounts for one more operation.
func (tx *Tx) grow(size int) error {
	c := tx.session.conn
	if err := tx.session.ended(); err != nil {
		return err
	}
	if tx.over != nil {
		return tx.over
	}
	cost := int64(size + txOverhead)
	if limit := max(maxTxBytes, 2*c.host.broker.limits.Load().MaxMessageSize); c.txBytes+cost > limit {
		return refuse(TooLarge, "a connection's open transactions may hold %s; commit more often", humanize.IBytes(uint64(limit)))
	}
	tx.size, c.txBytes = tx.size+cost, c.txBytes+cost
	tx.touch(c.host)
	return nil
}

// Send adds a message, with the checks of Session.Send but for room, which Commit
// checks. routed says whether there is a queue for it as things stand.
func (tx *Tx) Send(m *message.Message) (routed bool, err error) {
	send := &txSend{message: *m.Clone()}
	c, h := tx.session.conn, tx.session.enter()
	defer tx.session.leave()
	if err := tx.grow(len(m.Body)); err != nil {
		return false, err
	}
	if err := c.prepare(&send.message); err != nil {
		return false, err
	}
	m.Serial, m.Sender, m.Received = send.message.Serial, send.message.Sender, send.message.Received
	tx.busy = true
	targets := c.routeSlowly(&send.message)
	tx.busy = false
	defer func() {
		if err != nil {
			c.forgetVerdicts(&send.message)
		}
	}()
	if c.meetsSteps(send.message.Destination, targets) {
		c.forgetVerdicts(&send.message)
		return tx.pass(&send.message, c.chains.In)
	}
	if err := h.checkPaused(send.message.Destination, targets); err != nil {
		return false, err
	}
	return len(targets) > 0 || h.retains(m.Destination), tx.add(send)
}

func (tx *Tx) add(send *txSend) error {
	send.content = journal.Content{Head: send.message.AppendHead(nil), Body: send.message.Body}
	if err := tx.session.conn.host.checkHead(&send.message, send.content.Head); err != nil {
		return err
	}
	if err := tx.grow(len(send.content.Head)); err != nil {
		return err
	}
	tx.sends = append(tx.sends, send)
	return nil
}

// SendDead adds a message that a flow could not turn into one for m.Destination.
// It goes where that destination's dead letters go, and is always kept.
func (tx *Tx) SendDead(m *message.Message, reason Reason, detail string) error {
	send := &txSend{message: *m.Clone()}
	c, h := tx.session.conn, tx.session.enter()
	defer tx.session.leave()
	if err := c.needInternal(); err != nil {
		return err
	}
	if err := tx.grow(len(m.Body)); err != nil {
		return err
	}
	send.message.Sender, send.message.Received, send.message.Serial = c.options.User.Name(), h.now, h.journal.NextID()
	send.message.Seal = ""
	send.origin.passed = h.passing(&send.message)
	send.origin.passed.bury(m.Destination, reason)
	policy := h.policyOfSend(m.Destination, "")
	send.grave = new(keptGrave(policy))
	h.rewrite(&send.message, *send.grave, death{reason: reason, detail: detail, from: m.Destination, policy: policy})
	return tx.add(send)
}

// Settle adds a settlement. The deliveries fill the prefetch until Commit, and
// after a Rollback they are unacknowledged again.
func (tx *Tx) Settle(settlement Settlement) error {
	s := tx.session
	s.enter()
	defer s.leave()
	if err := tx.grow(0); err != nil {
		return err
	}
	settlement.Detail = strings.Clone(settlement.Detail)
	return s.each(settlement, func(d *held) {
		d.claimed = true
		tx.settles = append(tx.settles, txSettle{d.tag, settlement})
	})
}

// Commit applies the transaction, or rolls it back and says why. As with any
// operation, it is on disk once a later Reply leaves or Sync returns. After
// NoSpace alone the transaction stays open, so that Commit can be tried again.
func (tx *Tx) Commit() error {
	return tx.finish(func() error {
		tx.session.conn.host.atomically(tx.apply)
		return nil
	})
}

func (tx *Tx) finish(effect func() error) error {
	tx.session.enter()
	defer tx.session.leave()
	return tx.conclude(effect)
}

// conclude makes the checks that can fail a transaction, and then lets it take effect.
func (tx *Tx) conclude(effect func() error) error {
	s, c, h := tx.session, tx.session.conn, tx.session.conn.host
	if tx.over != nil {
		return tx.over
	}
	if len(tx.sends) > 0 {
		if err := c.admit(int(tx.size)); err != nil {
			tx.touch(h)
			return err
		}
	}
	defer tx.end()
	for _, send := range tx.sends {
		defer h.journal.Unstage(&send.content)
		tx.touch(h)
		if err := s.stage(&send.message, &send.content); err != nil {
			return err
		}
	}
	if tx.over != nil {
		return tx.over
	}
	if err := tx.catchUp(); err != nil {
		return err
	}
	if err := tx.checkRoom(); err != nil {
		return err
	}
	return effect()
}

func (tx *Tx) checkRoom() (err error) {
	h := tx.session.conn.host
	var counted []*line
	for send := range tx.fresh {
		if send.grave == nil && err == nil {
			targets := tx.targets(send)
			counted = append(counted, targets...)
			err = h.checkRoom(&send.message, targets, true)
		}
	}
	for _, q := range counted {
		q.incoming = load{}
	}
	return err
}

// fresh yields the sends that are not repeats.
func (tx *Tx) fresh(yield func(*txSend) bool) {
	c, h := tx.session.conn, tx.session.conn.host
	for i := 0; i < len(tx.sends); i++ {
		switch send := tx.sends[i]; {
		case send.covers > 0 && h.seen(send.dedupHash):
			i += send.covers - 1
			c.await(h.journal.Tail())
		case send.grave == nil && send.queues == nil && h.repeated(&send.message):
			c.await(h.journal.Tail())
		case !yield(send):
			return
		}
	}
}

func (tx *Tx) targets(send *txSend) []*line {
	h := tx.session.conn.host
	if send.queues == nil {
		return h.route(&send.message, tx.session.conn)
	}
	h.targets = h.targets[:0]
	for _, name := range send.queues {
		if q := h.queues[name]; q != nil {
			h.targets = append(h.targets, q)
		}
	}
	h.renewInboxes(&send.message)
	return h.targets
}

func (tx *Tx) applySends() {
	c, h := tx.session.conn, tx.session.conn.host
	// checkRoom has had its say. The transaction's own dead letters, or a queue that
	// is made here, must not cost it a message that its sender is told is stored.
	h.approved = true
	defer func() { h.approved, h.history.sending = false, provenance{} }()
	for send := range tx.fresh {
		m := &send.message
		h.history.sending = send.origin
		h.history.sending.conn = c
		if send.grave == nil && m.Destination.IsQueue() && h.queues[m.Destination.Key] == nil && !c.options.Declares {
			_ = c.create(m.Destination.Key) // deleted since the send; a temporary one stays so
		}
		switch {
		case send.grave != nil:
			h.inter(m, &send.content, *send.grave)
		case send.queues != nil:
			_ = h.enqueue(m, &send.content, tx.targets(send), false)
		default:
			_ = h.accept(m, &send.content, tx.targets(send))
		}
		if send.covers > 0 {
			h.noteDedupKey(send.dedupHash)
		}
	}
}

func (tx *Tx) apply() {
	s, h := tx.session, tx.session.conn.host
	tx.applySends()
	for _, each := range tx.settles {
		if d := s.unacked.withTag(each.tag); d != nil {
			s.settle(d, each.settlement)
		}
	}
	if tx.Number != 0 && s.conn.series != nil {
		s.conn.noteNumber(tx.Number, true)
	}
	for _, k := range tx.keys {
		if k.forget {
			h.journal.Unset(keyTable+k.scope, k.key)
		} else {
			h.journal.Set(keyTable+k.scope, k.key, k.value)
		}
	}
}

// atomically runs change as one group, of which nothing, not even a transient
// message, is delivered before all is on disk.
func (h *host) atomically(change func()) {
	h.journal.Begin()
	h.atomic = true
	change()
	h.atomic = false
	h.journal.End()
	for _, q := range h.unsynced {
		q.barrier = h.journal.Tail()
	}
	h.unsynced = nil
}

// Rollback discards the transaction. It does nothing to one that is over.
func (tx *Tx) Rollback() {
	tx.session.enter()
	defer tx.session.leave()
	tx.end()
}

func (tx *Tx) end() {
	s := tx.session
	for _, each := range tx.settles {
		if d := s.unacked.withTag(each.tag); d != nil {
			d.claimed = false
		}
	}
	for _, send := range tx.sends {
		s.conn.forgetVerdicts(&send.message)
	}
	s.conn.txBytes -= tx.size
	s.txs = slices.DeleteFunc(s.txs, func(each *Tx) bool { return each == tx })
	tx.sends, tx.settles, tx.keys, tx.size = nil, nil, nil, 0
	if tx.over == nil {
		tx.over = errTxOver
	}
}

func (s *Session) timeOutTransactions() {
	h := s.conn.host
	limit := h.broker.limits.Load().TransactionIdle
	for _, tx := range slices.Clone(s.txs) {
		if tx.size > 0 && !tx.busy && h.broker.uptime()-tx.idleFrom >= limit {
			h.log.Warn("rolled back an idle transaction", "user", s.conn.options.User.Name(), "client", s.conn.options.Remote)
			tx.over = refuse(Invalid, "the transaction was rolled back after %s of idleness; see limits.transaction_idle", limit)
			tx.end()
		}
	}
}

func (tx *Tx) touch(h *host) { tx.lastUsed, tx.idleFrom = h.now, h.broker.uptime() }
