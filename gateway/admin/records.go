package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/scalar"
)

type recordsInput struct {
	InVHost
	Destination string `query:"destination" doc:"A name or an alias; by default, all."`
}

type recordChangeInput struct {
	InVHost
	Record      string   `path:"record" enum:"audit,retain,track"`
	Action      string   `path:"action" enum:"start,suspend,resume,push,pull,end,discard"`
	Destination string   `query:"destination" required:"true" example:"/queue/orders"`
	For         duration `query:"for" doc:"For start: how long an entry is kept, such as 30d."`
	MaxBytes    string   `query:"max_bytes" doc:"For start: how much is kept, such as 1GiB."`
}

type keptInput struct {
	InVHost
	Record      string `path:"record" enum:"audit,retain"`
	Destination string `query:"destination" required:"true" example:"/queue/orders"`
	Since       moment `query:"since" doc:"An RFC 3339 time, a date in UTC, or an age such as 2h."`
	Until       moment `query:"until" doc:"The same; what went through then or later is left out."`
	From        string `query:"from" doc:"An offset: first, last, next, a position, a time or an age."`
	Sender      string `query:"sender" doc:"The user whom the hub authenticated."`
	ContentType string `query:"content_type" doc:"Compared without case or parameters; * is any text."`
	Text        string `query:"text" doc:"Text that the body contains."`
	XPath       string `query:"xpath" doc:"An XPath expression that is true of the body."`
	Selector    string `query:"selector" doc:"A JMS selector."`
	Newest      bool   `query:"newest_first"`
	After       uint64 `query:"after" doc:"The position to go on from: the next of a page."`
	Limit       int    `query:"limit" default:"50" minimum:"1" maximum:"1000" doc:"The most messages on the page. Large ones make it shorter."`
	MaxBody     int    `query:"max_body" default:"-1" minimum:"-1" doc:"The most bytes to show of each body; -1 is all."`
}

type pullInput struct {
	InVHost
	Destination string `query:"destination" required:"true" example:"/subscription/reports" doc:"The subscriber's queue or subscription."`
	Topic       string `query:"topic" doc:"Only this topic's messages."`
	Count       int    `query:"count" minimum:"0" doc:"By default, all."`
}

type journeysInput struct {
	InVHost
	Destination string `query:"destination" doc:"The tracked destination; by default, all."`
	ID          string `query:"id" maxLength:"1024" doc:"A sender's message id, a correlation id, a trace id, or any id that the hub has given the message. By default, the latest journeys."`
	Limit       int    `query:"limit" default:"20" minimum:"1" maximum:"100"`
}

// A moment is a time, a date or an age.
type moment struct{ value time.Time }

func (m *moment) UnmarshalText(text []byte) error {
	// An unescaped + in a query arrives as a space.
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateOnly} {
		if t, err := time.Parse(layout, strings.ReplaceAll(string(text), " ", "+")); err == nil {
			m.value = t
			return nil
		}
	}
	age, err := scalar.ParseDuration(string(text))
	if err != nil {
		return errors.New("expected a time such as 2026-01-31T09:00:00Z, a date such as 2026-01-31, or an age such as 2h or 7d")
	}
	m.value = time.Now().Add(-age)
	return nil
}

// consult registers a route whose rights core checks. It runs in a session of the
// caller's, on the destination that where names, and answers once its work is on disk.
func consult[In, Out any](routes huma.API, operation huma.Operation, where func(*In) (vhost, destination string),
	do func(context.Context, *broker.Session, message.Destination, *In) (Out, error),
) {
	huma.Register(routes, operation, func(ctx context.Context, in *In) (_ *answer[Out], err error) {
		c := callOf(ctx)
		var d message.Destination
		vhost, name := where(in)
		if name != "" {
			if d, err = c.hub.Resolve(vhost, name); err != nil {
				return nil, invalid("destination", err)
			}
		}
		conn, err := c.connect(vhost)
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		out, err := do(ctx, conn.Session(0), d, in)
		if err == nil {
			err = conn.Sync()
		}
		return &answer[Out]{out}, problemOf(err)
	})
}

func (s *Server) registerRecords(routes huma.API) {
	consult(routes, huma.Operation{
		OperationID: "list-records", Method: http.MethodGet, Path: "/records", Summary: "List the audit trails, retained topics and tracking that the caller may see",
	}, func(in *recordsInput) (string, string) { return in.VHost, in.Destination }, listRecords)
	consult(routes, huma.Operation{
		OperationID: "change-record", Method: http.MethodPost, Path: "/records/{record}/{action}", Summary: "Start, steer or end auditing, retention or tracking",
		Description: "For the destination's owner and administrators. 409 means that a definition has the say.",
	}, func(in *recordChangeInput) (string, string) { return in.VHost, in.Destination }, s.changeRecord)
	consult(routes, huma.Operation{
		OperationID: "search-record", Method: http.MethodGet, Path: "/records/{record}/messages", Summary: "Search an audit trail, or read what a topic retains",
	}, func(in *keptInput) (string, string) { return in.VHost, in.Destination }, searchRecord)
	consult(routes, huma.Operation{
		OperationID: "pull", Method: http.MethodPost, Path: "/pull", Summary: "Hand a subscriber the messages that topics in pull mode have left for it",
	}, func(in *pullInput) (string, string) { return in.VHost, in.Destination }, pull)
	consult(routes, huma.Operation{
		OperationID: "list-journeys", Method: http.MethodGet, Path: "/journeys", Summary: "Show what has happened to tracked messages, newest first",
		Description: "A sender sees its own messages; a destination's owner and administrators see all.",
	}, func(in *journeysInput) (string, string) { return in.VHost, in.Destination }, listJourneys)
}

func shownRecord(r broker.HistoryStatus) api.Record {
	shown := api.Record{
		Destination: r.Of.String(), Record: string(r.Record), State: r.State, Configured: r.Configured, ForSeconds: r.For.Seconds(), MaxBytes: r.MaxBytes,
		Entries: r.Entries, Bytes: r.Bytes, First: r.First, Last: r.Last, Oldest: jsonTime(r.Oldest), Newest: jsonTime(r.Newest),
	}
	if r.Pull {
		shown.Mode = "pull"
	} else if r.Record == broker.Retain {
		shown.Mode = "push"
	}
	return shown
}

func listRecords(_ context.Context, session *broker.Session, of message.Destination, _ *recordsInput) ([]api.Record, error) {
	all, err := session.Histories(of)
	shown := []api.Record{}
	for _, r := range all {
		shown = append(shown, shownRecord(r))
	}
	return shown, err
}

func (s *Server) changeRecord(ctx context.Context, session *broker.Session, of message.Destination, in *recordChangeInput) (api.Record, error) {
	change := broker.HistoryChange{Of: of, Record: broker.Record(in.Record), Action: in.Action, Keep: broker.Keep{For: in.For.value}}
	var bounds []string
	if in.For.set {
		bounds = append(bounds, "for "+in.For.value.String())
	}
	if in.MaxBytes != "" {
		if err := scalar.Set(reflect.ValueOf(&change.Keep.MaxBytes).Elem(), in.MaxBytes, true); err != nil {
			return api.Record{}, invalid("max_bytes", err)
		}
		bounds = append(bounds, "max_bytes "+in.MaxBytes)
	}
	if len(bounds) > 0 && in.Action != "start" {
		return api.Record{}, invalid("action", errors.New("only start takes for and max_bytes"))
	}
	status, err := session.ChangeHistory(change)
	if err == nil {
		s.record(callOf(ctx), in.Record+" "+in.Action, in.VHost, of.String(), strings.Join(bounds, ", "))
	}
	return shownRecord(status), err
}

func discardRecords(session *broker.Session) error {
	all, err := session.Histories(message.Destination{})
	for _, r := range all {
		if err == nil {
			_, err = session.ChangeHistory(broker.HistoryChange{Of: r.Of, Record: r.Record, Action: "discard"})
		}
	}
	return err
}

func (in *keptInput) query(of message.Destination) (query broker.HistoryQuery, err error) {
	query = broker.HistoryQuery{
		Of: of, Record: broker.Record(in.Record), Since: in.Since.value, Until: in.Until.value,
		Sender: in.Sender, ContentType: in.ContentType, Text: in.Text, After: in.After, Backward: in.Newest,
	}
	if in.From != "" {
		if query.From, err = broker.ParseOffset(in.From); err != nil {
			return query, invalid("from", err)
		}
	}
	if query.Selector, err = selector.Parse(in.Selector); err != nil {
		return query, invalid("selector", err)
	}
	if in.XPath == "" {
		return query, nil
	}
	condition := "XPATH '" + strings.ReplaceAll(in.XPath, "'", "''") + "'"
	if strings.TrimSpace(in.Selector) != "" {
		condition += fmt.Sprintf(" AND (%s)", in.Selector)
	}
	if query.Selector, err = selector.Parse(condition); err != nil {
		return query, invalid("xpath", err)
	}
	return query, nil
}

func searchRecord(ctx context.Context, session *broker.Session, of message.Destination, in *keptInput) (api.KeptPage, error) {
	page := api.KeptPage{Messages: []api.KeptMessage{}}
	query, err := in.query(of)
	if err != nil {
		return page, err
	}
	size, end := 0, uint64(0)
	query.End = &end
	for f, err := range session.History(ctx, query) {
		if err != nil {
			return page, err
		}
		if n := len(page.Messages); n == in.Limit || size > pageBytes {
			page.Next = page.Messages[n-1].ID
			page.Resume = page.Next
			return page, nil
		}
		stored, err := shownStored(f, in.MaxBody)
		if err != nil {
			return page, err
		}
		page.Messages = append(page.Messages, api.KeptMessage{Message: stored.Message, Time: stored.Due, Size: stored.Size, Truncated: stored.Truncated, Withheld: stored.Withheld})
		size += len(stored.Properties) + len(startOf(f.Message.Body, in.MaxBody))
	}
	page.Resume = strconv.FormatUint(end, 10)
	return page, nil
}

func pull(_ context.Context, session *broker.Session, queue message.Destination, in *pullInput) (pulled api.Pulled, err error) {
	var topic message.Destination
	if in.Topic != "" {
		if topic, err = message.ParseDestination(in.Topic); err != nil || !topic.IsTopic() {
			return pulled, invalid("topic", errors.New("write /topic/NAME"))
		}
	}
	pulled.Messages, err = session.Pull(queue, topic, in.Count)
	return pulled, err
}

func listJourneys(ctx context.Context, session *broker.Session, of message.Destination, in *journeysInput) ([]api.Journey, error) {
	found, err := session.Journeys(ctx, broker.JourneyQuery{ID: strings.TrimSpace(in.ID), Of: of, Limit: in.Limit})
	shown := []api.Journey{}
	for _, j := range found {
		journey := api.Journey{
			ID: strconv.FormatUint(j.ID, 10), MessageID: j.MessageID, CorrelationID: j.CorrelationID, TraceParent: j.TraceParent, Sender: j.Sender, Omitted: j.Omitted,
		}
		for _, st := range j.Stages {
			journey.Stages = append(journey.Stages, api.Stage{Time: st.Time, Event: st.Event, At: st.At, ID: st.ID, By: st.By, Via: st.Via, Detail: st.Detail})
		}
		shown = append(shown, journey)
	}
	return shown, err
}
