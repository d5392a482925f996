package spec

import (
	"github.com/sluicemq/sluice/gateway/config"
	"github.com/sluicemq/sluice/protocols/smtp"
)

// checkMailboxes reports what would make the SMTP listener refuse mail for good.
func (c *Config) checkMailboxes(root config.Section) {
	for pattern := range c.Settings.Protocols.Mailboxes {
		root.Key("mailboxes").Key(pattern).Report(smtp.CheckPattern(pattern))
	}
	for _, l := range c.Listeners {
		if l.Protocol == smtp.Name && c.Settings.Protocols.SMTP.RequireTLS && l.TLS == nil && l.StartTLS == nil {
			l.at.Faultf("smtp.require_tls is set, so this listener needs tls or starttls")
		}
	}
}
