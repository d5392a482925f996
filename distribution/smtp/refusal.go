package smtp

import (
	"fmt"
	"net/textproto"
	"regexp"
	"strings"
)

// Reply codes that do not mean what their first digit says about the mail.
const (
	closing = 421
	// Servers give either for a recipient too many (RFC 5321, 4.5.3.1.10), and for other things.
	noStorage     = 452
	overAllowance = 552
)

// loginCodes say that the server wants a login, or a better one (RFC 4954, 6).
var loginCodes = []int{530, 534, 535, 538}

// A stage is the command of a transaction that a reply answers.
type stage int

const (
	atSender stage = iota
	atRecipient
	atData
)

// A refusal is a reply that keeps a mail from a recipient.
type refusal struct {
	*textproto.Error
	stage stage
}

var (
	// accountStatus has the enhanced codes for a spent quota, a login that does not
	// count, and a blocked account: RFC 5248's, Gmail's and Microsoft 365's.
	accountStatus = regexp.MustCompile(`^5\.(4\.5|1\.90|7\.(8|9|13|14|57|139|232|233|50[123]|705|708|750))\s`)
	// accountWords are for servers whose codes do not tell. "Quota" alone is a recipient's full mailbox.
	accountWords = regexp.MustCompile(`(?i)(sending|sender|relay) (rate )?(quota|limit|paused|suspended)|submission\S*quotaexceeded|` +
		`(mails|messages|recipients) per (minute|hour|day)|bad outbound sender|unusual sending activity|` +
		`client host .*(rejected|blocked)|helo command rejected`)
	senderWords  = regexp.MustCompile(`(?i)sender address rejected|sender verify failed|SendAsDenied|^5\.7\.60\s`)
	sizeWords    = regexp.MustCompile(`(?i)^5\.3\.4\s|size|too (big|large)`)
	tooManyWords = regexp.MustCompile(`(?i)^[45]\.5\.3\s|too many recipients`)
	// An address that the server repeats is the message's text, and must not decide anything.
	repeatedAddress = regexp.MustCompile(`<.*>|\S*@\S*`)
)

func (r *refusal) says(pattern *regexp.Regexp) bool {
	return pattern.MatchString(repeatedAddress.ReplaceAllString(strings.ReplaceAll(r.Msg, "\n", " "), ""))
}

// blamesAccount reports whether any other mail would get the same permanent reply.
func (r *refusal) blamesAccount() bool {
	return r.Code >= 500 && (r.says(accountStatus) || r.says(accountWords))
}

// blamesSender reports whether the reply is a permanent one to the sender's address.
func (r *refusal) blamesSender() bool {
	tooLarge := r.Code == overAllowance || r.says(sizeWords)
	return r.Code >= 500 && (r.stage == atSender && !tooLarge || r.says(senderWords))
}

// tooMany reports whether the reply says that the mail has too many recipients.
func (r *refusal) tooMany() bool { return r.says(tooManyWords) }

// maybeTooMany is also true for a reply that has only the code for that.
func (r *refusal) maybeTooMany() bool {
	return r.tooMany() || r.stage == atRecipient && (r.Code == noStorage || r.Code == overAllowance)
}

func replyText(reply *textproto.Error) string {
	return fmt.Sprintf("%d %.300s", reply.Code, strings.ReplaceAll(reply.Msg, "\n", " "))
}
