package command

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/channels"
	"github.com/sluicemq/sluice/core/channels/community"
	"github.com/sluicemq/sluice/core/history"
	"github.com/sluicemq/sluice/gateway/config"
)

// NestedArguments are those of a request whose value has keys of its own.
var NestedArguments = []string{"settings", "policy", "keep"}

// Community makes a request about members and channels, with arguments as they were typed.
func (c *Client) Community(ctx context.Context, verb string, given map[string]string, withPassword bool) (err error) {
	if withPassword {
		given["password"], err = askPassword()
		if err != nil {
			return err
		}
	}
	arguments := map[string]json.RawMessage{}
	for name, text := range given {
		arguments[name], err = argumentOf(name, text)
		if err != nil {
			return fmt.Errorf("--%s: %w", name, err)
		}
	}
	body, err := json.Marshal(arguments)
	if err != nil {
		return err
	}
	text, err := call[json.RawMessage](ctx, c, request{method: http.MethodPost, path: "/community/" + verb, body: bytes.NewReader(body)})
	if err != nil {
		return err
	}
	if c.remote.JSON {
		return printJSON(c.out, text)
	}
	var a channels.Answer
	if err := json.Unmarshal(text, &a); err != nil {
		return err
	}
	return c.printAnswer(a)
}

func argumentOf(name, text string) (_ json.RawMessage, err error) {
	switch {
	case slices.Contains(NestedArguments, name):
		written := []byte(text)
		if file, named := strings.CutPrefix(text, "@"); named {
			written, err = readSettings(file)
			if err != nil {
				return nil, err
			}
		}
		value, err := config.ParseValue(written)
		if err != nil {
			return nil, err
		}
		return value.JSON(), nil
	case name == "subjects":
		subjects := []string{}
		for each := range strings.SplitSeq(text, ",") {
			each = strings.TrimSpace(each)
			if each != "" {
				subjects = append(subjects, each)
			}
		}
		return json.Marshal(subjects)
	case name == "limit":
		n, err := strconv.Atoi(text)
		if err != nil {
			return nil, errors.New("must be a whole number")
		}
		return json.Marshal(n)
	case name == "hidden" || name == "open":
		return json.RawMessage(text), nil
	}
	return json.Marshal(text)
}

// section prints a table, if the answer has that part.
func section[T any](c *Client, items []T, head string, row func(T) []string) error {
	if items == nil {
		return nil
	}
	defer fmt.Fprintln(c.out)
	return printTable(c.out, head, items, row)
}

func (c *Client) printEntries(entries []community.Entry) error {
	return section(c, entries, "KIND\tNAME\tOWNER\tYOU\tSUBJECTS\tDESCRIPTION", func(e community.Entry) []string {
		return []string{e.Kind, e.Name, e.Owner, e.Standing, strings.Join(e.Subjects, ", "), e.Description}
	})
}

func (c *Client) printMember(m *community.MemberView) error {
	if m == nil {
		return nil
	}
	return errors.Join(
		section(c, m.Mailboxes, "INBOX\tOUTBOX\tFOR", func(b community.Mailbox) []string {
			return []string{"/queue/" + b.Inbox, "/queue/" + b.Outbox, cmp.Or(b.Channel, "all channels")}
		}),
		c.printEntries(append([]community.Entry(nil), m.Channels...)),
		section(c, append([]community.Coalition(nil), m.Alliances...), "ALLIANCE\tSUPERVISOR\tMEMBERS", func(a community.Coalition) []string {
			return []string{a.Name, a.Supervisor, strings.Join(a.Members, ", ")}
		}))
}

func (c *Client) printChannel(ch *community.ChannelView) error {
	if ch == nil {
		return nil
	}
	err := errors.Join(c.printEntries([]community.Entry{ch.Entry}),
		section(c, ch.Subscribers, "MEMBER\tSTANDING\tACCESS\tINBOX", func(s community.Subscriber) []string {
			return []string{s.Member, s.Standing, string(s.Access), textIf(s.Full, "full")}
		}))
	if settings, unreadable := config.ParseValue(ch.Settings); unreadable == nil && len(ch.Settings) > len("{}") {
		fmt.Fprintf(c.out, "%s", settings.YAML())
	}
	return err
}

func (c *Client) printAnswer(a channels.Answer) error {
	switch {
	case a.Result != "":
		return c.printDone("%s", a.Result)
	case a.Pulled != nil:
		return c.printDone("pulled %d into /queue/%s", *a.Pulled, a.Inbox)
	}
	err := errors.Join(c.printMember(a.Member), c.printChannel(a.Channel), c.printEntries(a.Entries),
		section(c, a.Applicants, "APPLICANT\tASKED\tFROM\tDESCRIPTION", func(p community.Applicant) []string {
			return []string{p.Name, p.Asked.Format(time.RFC3339), p.From, p.Description}
		}),
		section(c, a.Subjects, "SUBJECT", func(b community.Branch) []string { return []string{strings.Repeat("  ", b.Depth) + b.Name} }),
		section(c, a.Records, "RECORD\tSTATE\tFOR\tMAX\tENTRIES\tSIZE", func(r channels.ChannelRecord) []string {
			return []string{string(r.Record), r.State + textIf(r.Pull, ", pull"), r.For, textIf(r.MaxBytes > 0, size(r.MaxBytes)), count(r.Entries), size(r.Bytes)}
		}),
		section(c, a.Messages, "POSITION\tTIME\tSENDER\tSIZE\tBODY", func(p channels.Post) []string {
			return []string{count(p.Position), p.Time.Format(time.RFC3339), p.Sender, size(int64(p.Size)), fmt.Sprintf("%.60s", p.Body)}
		}))
	for _, journey := range a.Journeys {
		err = errors.Join(err, c.printDone("message %d from %s", journey.ID, journey.Sender),
			section(c, journey.Stages, "TIME\tEVENT\tAT\tBY\tDETAIL", func(s history.Stage) []string {
				return []string{s.Time.Format(time.RFC3339), s.Event, s.At, s.By, s.Detail}
			}))
	}
	if a.Next != "" {
		fmt.Fprintf(c.log, "There is more: add --after %q\n", a.Next)
	}
	return err
}
