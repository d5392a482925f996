package smtp

import (
	"errors"
	"fmt"
	netmail "net/mail"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/sluicemq/sluice/core/template"
)

const (
	// maxAddress is the longest path (RFC 5321, 4.5.3.1.3), without its brackets.
	maxAddress = 254
	// maxName keeps a display name within a header's line.
	maxName = 256
)

// addressTemplates are the entries of one setting, such as cc.
type addressTemplates struct {
	setting string
	entries []*template.Template
}

func parseAddressTemplates(setting string, sources []string) (addressTemplates, error) {
	list := addressTemplates{setting: setting}
	for _, source := range sources {
		entry, err := template.Parse(setting, source, template.Options{Limit: 1 << 20, Escape: escapeInAddress})
		if err == nil && entry.Constant() {
			_, err = parseAddresses(setting, source)
		}
		if err != nil {
			return list, err
		}
		list.entries = append(list.entries, entry)
	}
	return list, nil
}

// masked is the start of a private-use plane of Unicode. Punctuation in a display name is moved there while the
// address is parsed.
const masked = 0xF0000

// escapeInAddress keeps a template's value from being read as address syntax. As a display name, as in "{{.name}}
// <{{.email}}>", its punctuation is masked, so that Doe, John is one person. Before the template's own @,
// punctuation could redirect the mail to another domain, so it makes the address invalid. Anywhere else the value
// may be a list of addresses on one line.
func escapeInAddress(value, following string) string {
	const syntax = `()<>[]:;@\,"`
	next, invalid := byte(','), "\r\n"
	if i := strings.IndexAny(following, "<>@,\n"); i >= 0 {
		next = following[i]
	}
	switch next {
	case '<':
		return strings.Map(func(r rune) rune {
			if strings.ContainsRune(syntax+".=", r) {
				return masked + r
			}
			return r
		}, oneLine(value))
	case '@':
		invalid += syntax
	}
	value = strings.TrimSpace(value)
	if strings.ContainsAny(value, invalid) {
		return value + "\x00"
	}
	return value
}

func parseAddresses(setting, text string) ([]*netmail.Address, error) {
	text = strings.Trim(strings.ReplaceAll(text, "\n", ","), ", \t")
	if text == "" {
		return nil, nil
	}
	invalid := func(why error) error {
		return fmt.Errorf("%s: %.200q is not a list of mail addresses: %s", setting, strings.Map(unmask, text), strings.TrimPrefix(why.Error(), "mail: "))
	}
	if strings.ContainsFunc(text, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
		return nil, invalid(errors.New("a value holds a line break, or what cannot be part of an address"))
	}
	addresses, err := netmail.ParseAddressList(text)
	if err != nil {
		return nil, invalid(err)
	}
	for _, a := range addresses {
		a.Name = fmt.Sprintf("%.*s", maxName, oneLine(strings.Map(unmask, a.Name)))
		if at := strings.LastIndexByte(a.Address, '@') + 1; !ascii(a.Address[at:]) {
			domain, err := idna.Lookup.ToASCII(a.Address[at:])
			if err != nil {
				return nil, invalid(err)
			}
			a.Address = a.Address[:at] + domain
		}
		if len(a.Address) > maxAddress {
			return nil, invalid(fmt.Errorf("an address is longer than %d bytes", maxAddress))
		}
	}
	return addresses, nil
}

func unmask(r rune) rune {
	if r > masked+' ' && r < masked+unicode.MaxASCII {
		return r - masked
	}
	return r
}

func (t addressTemplates) render(input *template.Input) ([]*netmail.Address, error) {
	var all []*netmail.Address
	for _, entry := range t.entries {
		text, err := entry.Render(input)
		if err != nil {
			return nil, err
		}
		addresses, err := parseAddresses(t.setting, text)
		if err != nil {
			return nil, err
		}
		all = append(all, addresses...)
	}
	return all, nil
}

// address fills in the envelope and the headers that identify the mail.
func (c *composer) address(m *mail, input *template.Input) error {
	from, err := c.sender.render(input)
	if err != nil {
		return err
	}
	if len(from) != 1 {
		return fmt.Errorf("sender: gives %d addresses, and must give one", len(from))
	}
	m.sender = path(from[0])
	m.international = !ascii(m.sender)
	m.addAddresses("From", from)

	seen := map[string]bool{}
	for _, field := range []struct {
		header    string
		templates addressTemplates
	}{{"To", c.to}, {"Cc", c.cc}, {"Bcc", c.bcc}} {
		addresses, err := field.templates.render(input)
		if err != nil {
			return err
		}
		if field.header != "Bcc" {
			m.addAddresses(field.header, addresses)
		}
		for _, a := range addresses {
			if folded := strings.ToLower(a.Address); !seen[folded] {
				seen[folded] = true
				m.recipients = append(m.recipients, path(a))
				m.international = m.international || !ascii(a.Address)
			}
		}
	}
	if n := len(m.recipients); n == 0 || n > maxRecipients {
		return fmt.Errorf("recipients: the message gives %d, and a mail needs from 1 to %d", n, maxRecipients)
	}
	replyTo, err := c.replyTo.render(input)
	if err != nil {
		return err
	}
	m.addAddresses("Reply-To", replyTo)
	m.add("Date", input.Message.Received.Format(time.RFC1123Z))
	m.add("Message-ID", "<"+m.key+m.sender[strings.LastIndexByte(m.sender, '@'):])
	return nil
}

// path returns an address as SMTP commands take it: quoted and in brackets.
func path(a *netmail.Address) string { return (&netmail.Address{Address: a.Address}).String() }

func ascii(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}
