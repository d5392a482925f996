package smtp

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/textproto"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/distribution"
)

// results says what became of each recipient that needs no further attempt:
// nothing if the server took the mail, else its refusal. So that the longest list
// fits in one record, it is keyed by digest and quotes only the first refusals.
type results map[string]string

const quotedRefusals = 20

func digest(address string) string {
	sum := sha256.Sum256([]byte(address))
	return base64.RawStdEncoding.EncodeToString(sum[:9])
}

func (r results) refuse(address string, reply *textproto.Error) {
	quoted := 0
	for _, refusal := range r {
		if len(refusal) > len("550") {
			quoted++
		}
	}
	if r[digest(address)] = words(reply); quoted >= quotedRefusals {
		r[digest(address)] = strconv.Itoa(reply.Code)
	}
}

// recipientsPerMail is what every server must accept (RFC 5321, 4.5.3.1.8).
const recipientsPerMail = 100

func (c *client) Write(ctx context.Context, d *distribution.Delivery) error {
	mail, err := c.sink.composer.compose(d)
	if err != nil {
		return distribution.Reject(distribution.Summarize(err, "no mail can be made from it: a template cannot be filled in, or an address is wrong"))
	}
	done := results{}
	if d.Progress != nil {
		if err := json.Unmarshal(d.Progress, &done); err != nil {
			return distribution.Reject(fmt.Errorf("the record of who has had this mail is unreadable: %w", err))
		}
	}
	waiting := slices.DeleteFunc(slices.Clone(mail.recipients), func(address string) bool {
		_, known := done[digest(address)]
		return known
	})

	defer c.conn.Use(ctx)()
	var deferred error
	for len(waiting) > 0 {
		batch := waiting[:min(len(waiting), recipientsPerMail)]
		waiting = waiting[len(batch):]
		answers, err := c.send(mail, batch)
		if err != nil {
			return fmt.Errorf("%s: %w", c.host, err)
		}
		before, accepted := len(done), slices.Contains(answers, nil)
		for i, answer := range answers {
			switch {
			case answer == nil:
				done[digest(batch[i])] = ""
			case answer.Code >= 500:
				done.refuse(batch[i], answer)
			case answer.Code == tooManyRecipients && accepted:
				waiting = append(slices.Clip(waiting), batch[i])
			case deferred == nil:
				deferred = distribution.Summarize(fmt.Errorf("%s answered %s for %s", c.host, words(answer), batch[i]), fmt.Sprintf("%s answered %d", c.host, answer.Code))
			}
		}
		if len(done) > before && (len(waiting) > 0 || deferred != nil) {
			if err := done.remember(d); err != nil {
				return err
			}
		}
	}
	if deferred != nil {
		return distribution.Defer(deferred, 0)
	}
	return c.conclude(d, mail.recipients, done)
}

// conclude rejects a message that some recipient will never get.
func (c *client) conclude(d *distribution.Delivery, recipients []string, done results) error {
	var refusals []string
	for _, address := range recipients {
		if refusal := done[digest(address)]; refusal != "" {
			refusals = append(refusals, refusal+" for "+address)
		}
	}
	if len(refusals) == 0 {
		return nil
	}
	// If the dead letter is moved back, only the refused are tried again.
	maps.DeleteFunc(done, func(_, refusal string) bool { return refusal != "" })
	if len(done) > 0 || d.Progress != nil {
		if err := done.remember(d); err != nil {
			return err
		}
	}
	prefix := ""
	if len(done) > 0 {
		prefix = fmt.Sprintf("sent to %d of %d recipients; ", len(recipients)-len(refusals), len(recipients))
	}
	prefix += c.host + " answered "
	return distribution.Reject(distribution.Summarize(errors.New(prefix+strings.Join(refusals, "; ")), prefix+codeOf(refusals[0])))
}

func (r results) remember(d *distribution.Delivery) error {
	if d.Encrypted { // the server's words may repeat the mail
		r = maps.Clone(r)
		for address, refusal := range r {
			r[address] = codeOf(refusal)
		}
	}
	progress, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return d.Remember(progress)
}

func codeOf(refusal string) string {
	code, _, _ := strings.Cut(refusal, " ")
	return code
}

func words(reply *textproto.Error) string {
	return fmt.Sprintf("%d %.300s", reply.Code, strings.ReplaceAll(reply.Msg, "\n", " "))
}
