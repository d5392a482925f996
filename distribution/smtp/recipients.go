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

// results holds the outcome for each recipient that needs no further attempt: empty if the server took the mail,
// else its refusal. So that the longest list fits in one record, it is keyed by digest and quotes only the first
// refusals.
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
	r[digest(address)] = replyText(reply)
	if quoted >= quotedRefusals {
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
	a := attempt{host: c.host, done: done, perMail: recipientsPerMail}
	a.waiting = slices.DeleteFunc(slices.Clone(mail.recipients), func(address string) bool {
		_, known := done[digest(address)]
		return known
	})
	for len(a.waiting) > 0 {
		answers, failure := c.send(ctx, mail, a.waiting[:min(len(a.waiting), a.perMail)])
		before := len(done)
		advanced := a.record(answers, failure == nil)
		if len(done) > before && (len(a.waiting) > 0 || a.deferred != nil) {
			if err := done.remember(d); err != nil {
				return err
			}
		}
		// Servers hang up after so many refusals. While each connection leaves less
		// to ask, that is no outage.
		if !advanced {
			return failure
		}
	}
	if a.deferred != nil {
		return distribution.Defer(a.deferred, 0)
	}
	return c.rejectIfRefused(d, mail.recipients, done)
}

// An attempt is one Write on its way through a mail's recipients.
type attempt struct {
	host     string
	done     results
	waiting  []string
	perMail  int
	deferred error // the first "try later"
}

// record applies the replies for the first waiting recipients. completed is false if the connection failed before
// the transaction ended. It reports whether there was progress, so that another transaction is worth trying; after
// a completed one there always is.
func (a *attempt) record(answers []*refusal, completed bool) (advanced bool) {
	accepted := 0
	for _, answer := range answers {
		if answer == nil {
			accepted++
		} else if answer.maybeTooMany() {
			break
		}
	}
	perMail := a.perMail
	var again []string
	for i, answer := range answers {
		switch address := a.waiting[i]; {
		case answer == nil && completed:
			a.done[digest(address)] = ""
		case answer == nil:
			again = append(again, address)
		case answer.maybeTooMany() && accepted > 0:
			again = append(again, address)
			if answer.tooMany() || !completed {
				perMail = accepted
			}
		case answer.tooMany() && answer.stage == atData && len(answers) > 1:
			again, perMail = append(again, address), len(answers)/2
		case answer.Code >= 500 && (answer.stage != atRecipient || !answer.tooMany()):
			a.done.refuse(address, answer.Error)
		case a.deferred == nil:
			a.deferred = distribution.Summarize(fmt.Errorf("%s answered %s for %s", a.host, replyText(answer.Error), address), fmt.Sprintf("%s answered %d", a.host, answer.Code))
		}
	}
	advanced = len(again) < len(answers) || perMail < a.perMail
	a.waiting, a.perMail = append(a.waiting[len(answers):], again...), perMail
	return advanced
}

// rejectIfRefused rejects a message that some recipient will never get.
func (c *client) rejectIfRefused(d *distribution.Delivery, recipients []string, done results) error {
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
