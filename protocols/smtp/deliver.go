package smtp

import (
	"bytes"
	"errors"
	"fmt"
	netmail "net/mail"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/internal/mail"
)

// deliver returns nil once the mail is on disk for all its mailboxes, and
// otherwise a reply. No mailbox gets it unless all do.
func (s *session) deliver(e *envelope) error {
	err := s.commit(e)
	if _, isReply := errors.AsType[reply](err); isReply || err == nil {
		return err
	}
	switch broker.CodeOf(err) {
	case broker.TooLarge:
		return replyf(552, "5.3.4 Once decoded, %v", err)
	case broker.Invalid:
		return replyf(554, "5.6.0 %v", err)
	case broker.Full, broker.NoSpace:
		return replyf(452, "4.3.1 %v", err)
	}
	return replyf(451, "4.3.0 %v", err)
}

func (s *session) commit(e *envelope) error {
	// The mailboxes are the grant, and RCPT has checked a user's own rights. Only
	// an internal connection may store a dead letter.
	sender := "smtp"
	if s.user != nil {
		sender = s.user.Name()
	}
	conn, err := s.Broker.Connect(broker.ConnOptions{User: access.System(sender), Protocol: "smtp", Remote: s.remote.String(), Internal: true})
	if err != nil {
		return err
	}
	defer conn.Close()
	tx := conn.Session(0).Begin()
	defer tx.Rollback()
	for box, recipients := range e.boxes {
		if err := add(tx, e, box, recipients); err != nil {
			return err
		}
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	return conn.Sync()
}

func add(tx *broker.Tx, e *envelope, box Mailbox, recipients []string) error {
	messages, unreadable := mail.Messages(e.data, box.Emit, nil)
	if len(messages) == 0 {
		// To accept it would be to lose it without a word to anyone.
		return replyf(554, "5.6.0 <%s> takes only attachments, and this mail has none", recipients[0])
	}
	key := dedupKey(e.data)
	for i, m := range messages {
		if m.Destination = box.To; key != "" {
			// One mail can make several messages for one destination.
			m.DedupKey = fmt.Sprintf("%s %d %s", key, i, recipients[0])
		}
		m.Properties = append(m.Properties,
			mail.Property("mail_envelope_from", e.from), mail.Property("mail_envelope_to", strings.Join(recipients, ", ")))
		if unreadable != nil {
			return tx.SendDead(m, broker.Failed, unreadable.Error())
		}
		if _, err := tx.Send(m); err != nil {
			return err
		}
	}
	return nil
}

// dedupKey is the sender's own header, and never Message-ID, which programs reuse.
func dedupKey(data []byte) string {
	parsed, err := netmail.ReadMessage(bytes.NewReader(data))
	if err != nil {
		return ""
	}
	return parsed.Header.Get(message.DedupProperty)
}
