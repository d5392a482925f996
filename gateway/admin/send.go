package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/archive"
	"github.com/sluicemq/sluice/internal/clock"
)

type sendInput struct {
	InVHost
	Destination string   `query:"destination" required:"true" example:"/queue/orders"`
	Properties  []string `query:"property,explode" doc:"NAME=VALUE. The value is text, which a selector may read as a number."`

	MessageID     string   `query:"message_id" maxLength:"255"`
	CorrelationID string   `query:"correlation_id" maxLength:"255"`
	ReplyTo       string   `query:"reply_to" maxLength:"255"`
	Type          string   `query:"type" maxLength:"255"`
	DedupKey      string   `query:"dedup_key" maxLength:"255" doc:"A repeat with this key, within limits.dedup_window, is confirmed and dropped."`
	Priority      uint8    `query:"priority" doc:"Higher goes first."`
	Persistent    bool     `query:"persistent" default:"true"`
	TTL           duration `query:"ttl" doc:"How long the message lives, such as 30s."`
	Delay         duration `query:"delay" doc:"How long before the message is delivered, such as 7d."`

	IdempotencyKey  string `header:"Idempotency-Key" maxLength:"255" doc:"The same as dedup_key."`
	TraceParent     string `header:"traceparent" maxLength:"512" doc:"W3C Trace Context, kept as a property, as is tracestate."`
	ContentType     string `header:"Content-Type" maxLength:"255"`
	ContentEncoding string `header:"Content-Encoding" maxLength:"255" doc:"Kept with the message; the body is not decoded."`
}

func (s *Server) registerSend(routes huma.API) {
	huma.Register(routes, huma.Operation{
		OperationID: "send", Method: http.MethodPost, Path: "/messages",
		Summary:     "Send the request's body as a message",
		Description: "The answer comes once the message is on disk. 507 means that the queue or the disk is full.",
	}, send)
	// The handler reads the body itself, since its limit can change on a reload.
	routes.OpenAPI().Paths["/messages"].Post.RequestBody = &huma.RequestBody{
		Content: map[string]*huma.MediaType{"*/*": {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}},
	}
}

func send(ctx context.Context, in *sendInput) (*answer[api.Sent], error) {
	c := callOf(ctx)
	m, err := in.message()
	if err != nil {
		return nil, err
	}
	if c.request.URL.Query().Get("priority") != "" {
		m.Priority = message.PriorityOf(in.Priority)
	}
	m.Properties.JoinTrace(in.TraceParent, strings.Join(c.request.Header.Values(message.TraceStateProperty), ","))
	conn, err := c.connect(in.VHost)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if m.Body, err = c.readBody(c.hub.Broker.Limits().MaxMessageSize); err != nil {
		return nil, err
	}
	session := conn.Session(0)
	routed, err := session.Send(m)
	if err == nil {
		err = conn.Sync()
	}
	sent := api.Sent{Routed: routed}
	if session.Tracking() {
		sent.ID = strconv.FormatUint(m.Serial, 10)
	}
	return &answer[api.Sent]{sent}, problemOf(err)
}

func (in *sendInput) message() (*message.Message, error) {
	destination, err := message.ParseDestination(in.Destination)
	if err != nil {
		return nil, invalid("destination", err)
	}
	m := &message.Message{
		Destination: destination, ID: in.MessageID, CorrelationID: in.CorrelationID, ReplyTo: in.ReplyTo, Type: in.Type,
		DedupKey:    cmp.Or(in.DedupKey, in.IdempotencyKey),
		ContentType: in.ContentType, ContentEncoding: in.ContentEncoding, Persistence: message.Persistent,
		TTL: message.TTL{Duration: in.TTL.value, Set: in.TTL.set},
	}
	if !in.Persistent {
		m.Persistence = message.Transient
	}
	if in.Delay.value > 0 {
		m.DeliverAt = clock.Now().Add(in.Delay.value)
	}
	for _, property := range in.Properties {
		name, value, ok := strings.Cut(property, "=")
		if !ok || name == "" || len(name) > message.MaxNameLength {
			return nil, invalid("property", fmt.Errorf("expected NAME=VALUE with a name of 1 to %d bytes, not %.60q", message.MaxNameLength, property))
		}
		m.Properties.Set(name, message.Text(value))
	}
	return m, nil
}

// readBody takes memory only as bytes arrive, whatever length was announced.
func (c *call) readBody(limit int64) ([]byte, error) {
	tooLarge := huma.NewError(http.StatusRequestEntityTooLarge, "the body is larger than limits.max_message_size, which is "+humanize.IBytes(uint64(limit)))
	if c.request.ContentLength > limit {
		return nil, tooLarge
	}
	arriving := &arrivingBody{from: steadyBody{c}, share: c.hub.Broker.Arrival()}
	defer arriving.share.Release()
	body, err := io.ReadAll(io.LimitReader(arriving, limit+1))
	if broker.CodeOf(err) != 0 {
		return nil, problemOf(err)
	}
	if err != nil {
		return nil, huma.Error400BadRequest("the body did not arrive whole, so nothing was sent")
	}
	if int64(len(body)) > limit {
		return nil, tooLarge
	}
	return body, nil
}

// readEntries reads a body that is a file of messages. Only the one that is arriving takes memory.
func (c *call) readEntries() iter.Seq2[archive.Entry, error] {
	return func(yield func(archive.Entry, error) bool) {
		arriving := &arrivingBody{from: steadyBody{c}, share: c.hub.Broker.Arrival()}
		defer arriving.share.Release()
		for entry, err := range archive.Read(arriving, c.hub.Broker.Limits().MaxMessageSize) {
			if !yield(entry, err) {
				return
			}
			arriving.size = 0
		}
	}
}

// An arrivingBody counts towards the hub's bound on unfinished messages.
type arrivingBody struct {
	from  io.Reader
	share *broker.Arrival
	size  int
}

func (b *arrivingBody) Read(p []byte) (int, error) {
	if err := b.share.Hold(b.size); err != nil {
		return 0, err
	}
	n, err := b.from.Read(p)
	b.size += n
	return n, err
}

// bodyPause is how long a body may pause, as one piped from a slow program does.
const bodyPause = 5 * time.Minute

// A steadyBody may take as long as it needs, provided that it keeps coming.
type steadyBody struct{ *call }

func (b steadyBody) Read(p []byte) (int, error) {
	now := time.Now()
	if err := errors.Join(b.control.SetReadDeadline(now.Add(bodyPause)), b.control.SetWriteDeadline(now.Add(answerTimeout))); err != nil {
		return 0, err
	}
	return b.request.Body.Read(p)
}
