package smtp

import (
	"context"
	"errors"
	"fmt"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/distribution"
)

// send runs one transaction. It returns each recipient's refusal, or nil. Unless there is an error, the recipients
// with nil have got the mail.
func (c *client) send(ctx context.Context, m *mail, recipients []string) ([]*refusal, error) {
	answers := make([]*refusal, len(recipients))
	if c.broken {
		if err := c.dial(ctx); err != nil {
			return answers, err
		}
	}
	defer c.conn.Use(ctx)()
	readyForData, err := c.sendEnvelope(m, recipients, answers)
	switch {
	case err != nil:
	case readyForData:
		err = c.sendData(m, answers)
	default:
		if resetErr := c.session.Reset(); resetErr != nil {
			c.hangUp()
		}
	}
	if err != nil {
		c.hangUp()
		return answers, fmt.Errorf("%s: %w", c.host, err)
	}
	return answers, nil
}

// refuseRest gives a refusal of the whole mail to the recipients that have none of their own.
func refuseRest(answers []*refusal, r *refusal) {
	for i, answer := range answers {
		if answer == nil {
			answers[i] = r
		}
	}
}

// sendEnvelope reports whether the server now waits for the mail itself.
func (c *client) sendEnvelope(m *mail, recipients []string, answers []*refusal) (readyForData bool, err error) {
	commands := []string{"MAIL FROM:" + m.sender}
	if c.international && m.international {
		commands[0] += " SMTPUTF8"
	}
	if c.announcesSize { // so that a mail which is too large is refused, and not cut off
		commands[0] += " SIZE=" + strconv.Itoa(m.minSize())
	}
	var asked []int
	for i, address := range recipients {
		if !c.international && !ascii(m.sender+address) {
			answers[i] = &refusal{&textproto.Error{Code: 553, Msg: "(no SMTPUTF8, which an address that is not ASCII needs)"}, atRecipient}
			continue
		}
		commands, asked = append(commands, "RCPT TO:"+address), append(asked, i)
	}
	if len(asked) == 0 {
		return false, nil
	}
	commands = append(commands, "DATA")

	// With pipelining (RFC 2920) the commands leave together and all are
	// answered. Without it, each waits for the one before, and may be left out.
	text := c.session.Text
	if c.pipelining {
		if err := text.PrintfLine("%s", strings.Join(commands, "\r\n")); err != nil {
			return false, err
		}
	}
	for i, command := range commands {
		if !c.pipelining {
			if !slices.Contains(answers, nil) {
				break
			}
			if err := text.PrintfLine("%s", command); err != nil {
				return false, err
			}
		}
		at, expected := atRecipient, 2
		switch i {
		case 0:
			at = atSender
		case len(commands) - 1:
			at, expected = atData, 354
		}
		r, err := c.reply(m, at, expected)
		switch {
		case err != nil:
			return false, err
		case at != atRecipient:
			refuseRest(answers, r)
			readyForData = at == atData && r == nil
		case answers[asked[i-1]] == nil:
			answers[asked[i-1]] = r
		}
	}
	return readyForData, nil
}

func (c *client) sendData(m *mail, answers []*refusal) error {
	data := c.session.Text.DotWriter()
	if slices.Contains(answers, nil) { // else the server wants a lone dot
		if err := m.writeTo(data); err != nil {
			return err
		}
	}
	if err := data.Close(); err != nil {
		return err
	}
	// Giving up on this answer would repeat a mail that the server is only slow to
	// scan, so it gets far longer than the others (RFC 5321, 4.5.3.2.6).
	conn := c.conn
	conn.Rest(true)
	defer conn.Rest(false)
	defer time.AfterFunc(10*c.sink.env.Target.Timeout, func() { _ = conn.Close() }).Stop()
	r, err := c.reply(m, atData, 2)
	refuseRest(answers, r)
	return err
}

// reply reads one reply, and returns it if it refuses the mail. One that is about
// the connection or the account is an error, so that no message is blamed for it.
func (c *client) reply(m *mail, at stage, expected int) (*refusal, error) {
	_, _, err := c.session.Text.ReadResponse(expected)
	reply, ok := errors.AsType[*textproto.Error](err)
	if err == nil {
		return nil, nil
	} else if !ok {
		return nil, fmt.Errorf("waiting for an answer: %w", err)
	}
	r := &refusal{reply, at}
	var advice string
	switch {
	case r.Code == closing || r.Code < 400:
	case slices.Contains(loginCodes, r.Code):
		advice = "; check user, password and starttls"
	case r.blamesAccount():
		advice = "; that is about the account or this machine, so the mail waits"
	case r.blamesSender() && c.sink.composer.sender.entries[0].Constant() && !m.international:
		advice = "; check sender, which every mail has"
	default:
		return r, nil
	}
	return nil, distribution.Summarize(fmt.Errorf("the server answered %s%s", replyText(reply), advice), fmt.Sprintf("%s answered %d%s", c.host, r.Code, advice))
}
