package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/refusal"
)

var codeOfCause = map[community.Cause]refusal.Code{
	community.Invalid: refusal.Invalid, community.NotFound: refusal.NotFound, community.Forbidden: refusal.Forbidden, community.Conflict: refusal.Locked, community.Full: refusal.Full,
}

func refusalOf(err error) error {
	if r, ok := errors.AsType[*community.Refusal](err); ok {
		return &refusal.Error{Code: codeOfCause[r.Cause], Text: r.Text}
	}
	return err
}

// Request carries out a request about members and channels for the session's user.
func (s *Session) Request(ctx context.Context, r community.Request) (Answer, error) {
	reply, err := s.request(r)
	if err != nil {
		return Answer{}, refusalOf(err)
	}
	return s.consultHistory(ctx, r, reply)
}

func (s *Session) request(r community.Request) (community.Reply, error) {
	c, h := s.conn, s.enter()
	defer s.leave()
	do, err := s.checkRequest(r)
	if err != nil {
		return community.Reply{}, err
	}
	var prepared community.Prepared
	var opened channelSettings
	if r.Password != "" || r.Settings != nil {
		before := h.community.settings[r.Channel].text
		prepared, opened, err = h.prepareRequest(r, before, c.options.User.Admin() || h.community.OwnersScript())
		if err == nil {
			do, err = s.checkRequest(r) // again, since the lock was let go
		}
		if err == nil && h.community.settings[r.Channel].text != before {
			err = refusal.New(refusal.Locked, "the channel's settings were changed meanwhile; ask again")
		}
		if err = cmp.Or(err, h.checkOwnersKey(opened.Settings)); err != nil {
			opened.close()
			return community.Reply{}, err
		}
	}
	reply := do(prepared)
	if r.Settings != nil {
		h.community.settings[r.Channel].close()
		h.community.settings[strings.Clone(r.Channel)] = opened
	}
	changes := h.community.TakeChanges()
	if len(changes.Records) > 0 {
		h.log.Info("community request", "request", r.Request, "user", c.options.User.Name(), "client", c.options.Remote,
			"as", r.As, "member", r.Member, "channel", r.Channel, "alliance", r.Alliance, "subject", r.Subject, "result", reply.Result)
	}
	if h.enact(changes, c); changes.All {
		h.applyCommunity()
		h.applyKeys()
		h.applyToQueues()
		h.applyHistory()
	} else if r.Settings != nil {
		h.reapplyRules(community.Topic(r.Channel))
	}
	c.await(h.journal.Tail()) // what it has seen may be another's change
	return reply, nil
}

func (s *Session) checkRequest(r community.Request) (func(community.Prepared) community.Reply, error) {
	c, user := s.conn, s.conn.options.User
	switch err := s.ended(); {
	case err != nil:
		return nil, err
	case c.host.name != naming.DefaultHost:
		return nil, refusal.New(refusal.NotFound, "members and channels exist only in the virtual host %s", naming.DefaultHost)
	case user.Deleted():
		return nil, refusal.New(refusal.Forbidden, "user %q has been deleted", user.Name())
	}
	return c.host.community.Check(community.Asker{User: user.Name(), Admin: user.Admin(), From: c.options.Remote}, r)
}

// prepareRequest hashes a password or opens steps. It lets go of the lock, and takes
// turns with others, so that a flood of such requests has one processor at most.
func (h *host) prepareRequest(r community.Request, stored string, mayScript bool) (p community.Prepared, opened channelSettings, err error) {
	h.flush()
	h.mu.Unlock()
	defer h.lock()
	h.broker.preparing.Lock()
	defer h.broker.preparing.Unlock()
	if r.Password != "" {
		p.PasswordHash, err = access.HashPassword(r.Password)
		return p, opened, err
	}
	if opened, err = h.broker.openChannel(r.Channel, []byte(stored), r.Settings, mayScript); err != nil {
		return p, opened, refusal.New(refusal.Invalid, "settings: %v", err)
	}
	p.Settings = json.RawMessage(opened.text)
	return p, opened, nil
}

// answer is Send for a request, which is carried out at once and never stored. A refusal
// goes where the reply would, or if there is no such place fails the send.
func (s *Session) answer(m *message.Message, once Once) error {
	to, repeat, err := s.replyQueue(m, once)
	if err != nil || repeat {
		return err
	}
	r, err := community.ParseRequest(m.Body)
	if channel, supervisory := strings.CutPrefix(m.Destination.Key, community.SupervisoryPrefix); supervisory && err == nil {
		if r.Channel = cmp.Or(r.Channel, strings.Clone(channel)); r.Channel != channel {
			err = refusal.New(refusal.Invalid, "%s takes requests only about its own channel", m.Destination)
		}
	}
	var answer Answer
	if err = refusalOf(err); err == nil {
		answer, err = s.Request(context.Background(), r)
	}
	if err != nil && (to == "" || refusal.CodeOf(err) == refusal.Unavailable) {
		return err
	} else if err != nil {
		answer = Answer{Reply: community.Reply{Request: r.Request[:min(len(r.Request), 40)], Error: err.Error()}}
	}
	reply := &message.Message{Type: "reply", CorrelationID: cmp.Or(m.CorrelationID, m.ID)}
	if reply.Body, err = json.Marshal(answer); err != nil {
		return err
	}

	h := s.enter()
	defer s.leave()
	if err := s.ended(); err != nil {
		return err
	}
	h.journal.Begin()
	defer h.journal.End()
	if once.note(s.conn, true); len(answer.Messages) > 0 {
		h.keys.Seal(h.sealerAt(community.Topic(r.Channel)), reply, nil) // it quotes them
	}
	if q := h.queues[to]; q != nil {
		return h.tell(q, reply)
	}
	return nil
}

// replyQueue returns where a request's reply goes: its reply-to, or else the asker's inbox, if any.
func (s *Session) replyQueue(m *message.Message, once Once) (name string, repeat bool, err error) {
	c, h := s.conn, s.enter()
	defer s.leave()
	if repeat, err = once.check(c); repeat || err != nil {
		return "", repeat, err
	}
	if err := cmp.Or(s.ended(), c.unlockAndAwaitDisk(len(m.Body))); err != nil {
		return "", false, err
	}
	to := message.Queue(community.Inbox(c.options.User.Name()))
	if m.ReplyTo != "" {
		if to, err = message.ParseDestination(m.ReplyTo); err != nil {
			return "", false, refusal.New(refusal.Invalid, "reply-to: %v", err)
		}
	}
	to = h.config.Resolve(to)
	q := h.queues[to.Key]
	switch {
	case m.ReplyTo == "" && (q == nil || !h.community.ActsFor(c.options.User.Name(), c.options.User.Name())):
		return "", false, nil
	case community.Governs(to) && to.IsQueue() && !community.IsOutbox(to):
		err = c.rights.Need(access.Read, to)
	default:
		err = cmp.Or(c.rights.NeedToSend(to), c.rights.NeedToMoveTo(to))
	}
	switch {
	case err != nil:
		return "", false, err
	case !to.IsQueue() || q == nil || len(q.rules.Steps.Steps) > 0:
		return "", false, refusal.New(refusal.Invalid, "reply-to: %s must be a queue that exists and has no steps", to)
	}
	return q.Name, false, c.roomForReply(q)
}

// tell puts a message of the hub's own on a queue.
func (h *host) tell(q *Queue, m *message.Message) error {
	m.Destination, m.Sender, m.UserID, m.Received, m.Serial = q.Destination(), community.Administration, community.Administration, h.now, h.journal.NextID()
	m.ContentType, m.BodyKind = "application/json", message.TextBody
	a := &admission{host: h, first: routingPass{origin: fromHub, queue: q}, holdLock: true}
	if fault := h.checkHead(m, m.AppendHead(nil)); fault != nil {
		return fault
	}
	if err := a.admit(m); err != nil {
		return err
	}
	if err := h.checkRoom(false, a); err != nil {
		return err
	}
	return a.store(&write{partial: true})
}

// notify leaves half of an inbox to posts, since any member can cause notices for another.
func (h *host) notify(notice community.Notice) {
	q := h.queues[community.Inbox(notice.To)]
	if q == nil {
		return
	}
	if count, bytes := q.Queued(); !q.exceedsLimit(load{int64(count) + 1, bytes}) {
		body, _ := json.Marshal(notice)                             // strings cannot fail
		_ = h.tell(q, &message.Message{Type: "notice", Body: body}) // status tells the member as much
	}
}
