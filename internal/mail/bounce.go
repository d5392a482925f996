package mail

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// statusType is in the type of every delivery report (RFC 3464 and RFC 6533).
const statusType = "delivery-status"

// bounceProperties describes a mail that reports a failed delivery, and is nil for any other.
func (m *mail) bounceProperties() message.Properties {
	var recipients, statuses []string
	var original string
	for _, a := range m.Attachments {
		switch a.Type {
		case "message/" + statusType, "message/global-" + statusType:
			for _, fields := range reportGroups(a.Data) {
				if strings.EqualFold(firstWord(fields["action"]), "failed") {
					recipients = append(recipients, reportedAddress(cmp.Or(fields["original-recipient"], fields["final-recipient"])))
					statuses = append(statuses, firstWord(fields["status"]))
				}
			}
		case "message/rfc822", "message/global", "text/rfc822-headers", "message/rfc822-headers", "message/global-headers":
			if len(recipients) > 0 && original == "" {
				header, _ := ParseHeader(a.Data) // one that cannot be read has no id
				original = header.MessageID
			}
		}
	}
	if len(recipients) == 0 {
		return nil
	}
	return message.Properties{
		Property("mail_bounce_recipient", strings.Join(recipients, ", ")),
		Property("mail_bounce_status", strings.Join(statuses, ", ")),
		Property("mail_bounce_message_id", cmp.Or(original, m.inReplyTo)),
	}
}

// reportGroups returns the fields of each recipient, with names in lower case. Some
// servers leave out the empty line between two, so a repeated name starts a group too.
func reportGroups(report []byte) (groups []map[string]string) {
	var group map[string]string
	for rest := report[:min(len(report), maxHeader)]; len(rest) > 0; {
		var field []byte
		field, rest = cutFolded(rest)
		rawName, value, isField := cutField(field)
		name := string(bytes.ToLower(rawName))
		if _, repeated := group[name]; repeated || len(bytes.TrimSpace(field)) == 0 {
			group = nil
		}
		if !isField {
			continue
		}
		if group == nil {
			group = map[string]string{}
			groups = append(groups, group)
		}
		group[name] = toUTF8([]byte(unfold(value)), "")
	}
	return groups
}

func firstWord(text string) string {
	word, _, _ := strings.Cut(strings.TrimSpace(stripComments(text)), " ")
	return word
}

// reportedAddress drops the kind of address that stands before it: rfc822; a@example.org
func reportedAddress(field string) string {
	if _, address, typed := strings.Cut(field, ";"); typed {
		field = address
	}
	return strings.Trim(field, " \t<>")
}
