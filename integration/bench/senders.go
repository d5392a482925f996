package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/smtp"
	"strings"
	"time"
)

const mailboxConfig = `
listen: {smtp: "${ADDR_SMTP}"}
mailboxes: {"large@*": {to: /queue/large, emit: raw}}`

// sendOne connects, sends a body to the queue "large", and waits until it is confirmed.
func sendOne(t *trial, b broker, body []byte) error {
	switch b.protocol {
	case "stomp", "native":
		if r := exactly(1, "-queue", "large", "-size", fmt.Sprint(len(body))).attempt(t, b, *bound, "-mode", "fill"); r.Error != "" {
			return errors.New(r.Error)
		}
		return nil
	case "http":
		return b.askWith("POST /messages?destination=large", bytes.NewReader(body), io.Discard)
	case "smtp":
		return smtp.SendMail(b.Addr("smtp"), nil, "sender@example.org", []string{"large@example.org"}, body)
	}
	p := probe{addr: b.Addr("amqp"), queue: "large", body: body}
	defer p.close()
	return p.send()
}

func otherListeners() (list []contender) {
	for _, protocol := range []string{"stomp", "native", "http", "smtp"} {
		c := *configured(mailboxConfig)
		c.name, c.protocol = "Sluice, listener "+protocol, protocol
		list = append(list, c)
	}
	return list
}

// largeSenders has all its senders start at once. None tries again.
func largeSenders(t *trial, b broker, size int) []figure {
	declare(t, b, []string{"large"})
	line := strings.Repeat("x", 62) + "\r\n"
	body := []byte("Subject: large\r\n\r\n" + strings.Repeat(line, 15*mib/len(line)))
	confirmed, refused := 0, 0
	figures := strain(t, b, func() {
		outcomes, deadline := make(chan error, size), time.After(*bound)
		for range size {
			go func() { outcomes <- sendOne(t, b, body) }() // at the latest, it ends with the broker
		}
		for range size {
			select {
			case err := <-outcomes:
				if err == nil {
					confirmed++
				} else {
					refused++
				}
			case <-deadline:
				return
			}
		}
	})
	return append(figures, share("confirmed", confirmed, size), less("refused or disconnected", float64(refused)))
}
