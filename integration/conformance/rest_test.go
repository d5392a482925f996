package conformance

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
	"github.com/sluicemq/sluice/internal/archive"
)

func TestREST(t *testing.T) {
	run(t, listener[*restClient]{dial: func(t *testing.T, hub *hubtest.Hub) *restClient { return &restClient{t: t, hub: hub} }})
}

// TestRESTStreaming sends batches of records, and reads records as server-sent events.
func TestRESTStreaming(t *testing.T) {
	run(t, listener[*streamClient]{dial: func(t *testing.T, hub *hubtest.Hub) *streamClient {
		return &streamClient{restClient: restClient{t: t, hub: hub}}
	}})
}

var _, _ = receiver(new(restClient)), crasher(new(streamClient))

type restClient struct {
	t        *testing.T
	hub      *hubtest.Hub
	receiver api.Receiver
}

func post[Answer api.Sent | api.BatchSent | api.Receiver | api.Batch](c *restClient, path string, body []byte) (answer Answer, _ error) {
	from, err := callAPI(c.t, c.hub, user, http.MethodPost, path, body)
	if err == nil {
		hubtest.Must(c.t, json.NewDecoder(from).Decode(&answer))
	}
	return answer, err
}

func (c *restClient) send(queue string, m *message.Message) error {
	query := url.Values{"destination": {queue}, "dedup_key": {m.DedupKey}}
	for _, p := range m.Properties {
		query.Add("property", p.Name+"="+p.Value.String())
	}
	_, err := post[api.Sent](c, "/messages?"+query.Encode(), m.Body)
	return err
}

func (c *restClient) subscribe(queue string) (err error) {
	c.receiver, err = post[api.Receiver](c, "/receivers?lease=1h&destination="+queue, nil)
	return err
}

func (c *restClient) next() delivery {
	var batch api.Batch
	hubtest.Eventually(c.t, "a message", func() bool {
		var err error
		batch, err = post[api.Batch](c, "/receivers/"+c.receiver.ID+"/fetch?wait=1s", nil)
		hubtest.Must(c.t, err)
		return len(batch.Messages) > 0
	})
	shown := batch.Messages[0]
	record, err := json.Marshal(struct {
		Properties json.RawMessage `json:"properties"`
		Body       *string         `json:"body"`
	}{shown.Properties, shown.Body})
	hubtest.Must(c.t, err)
	return c.delivery(shown, record, c)
}

func (c *restClient) delivery(shown api.Message, record []byte, by sender) delivery {
	entry, err := archive.ParseJSON(record)
	hubtest.Must(c.t, err)
	return delivery{
		Message: entry.Message, redelivered: shown.Redelivered,
		settle: func(how outcome) error {
			verb := [...]string{ack: "ack", requeue: "release", reject: "reject"}[how]
			_, err := callAPI(c.t, c.hub, user, http.MethodPost, "/receivers/"+c.receiver.ID+"/"+verb, fmt.Appendf(nil, `{"tags": [%d]}`, shown.Tag))
			return err
		},
		sendOn: func(queue string) error { return by.send(queue, entry.Message) },
	}
}

type streamClient struct {
	restClient
	stream io.Closer
	lines  *bufio.Scanner
}

func (c *streamClient) send(queue string, m *message.Message) error {
	sent, err := post[api.BatchSent](&c.restClient, "/messages/batch?destination="+queue, archive.AppendJSON(nil, archive.Entry{Message: m}))
	if err == nil && sent.Refusal != nil {
		return errors.New(sent.Refusal.Detail)
	}
	return err
}

func (c *streamClient) subscribe(queue string) error {
	stream, err := callAPI(c.t, c.hub, user, http.MethodGet, "/events?lease=1h&exact=true&destination="+queue, nil)
	if err != nil {
		return err
	}
	c.stream, c.lines = stream, bufio.NewScanner(stream)
	hubtest.Must(c.t, json.Unmarshal(c.event(), &c.receiver))
	return nil
}

func (c *streamClient) event() []byte {
	for c.lines.Scan() {
		if data, found := strings.CutPrefix(c.lines.Text(), "data: "); found {
			return []byte(data)
		}
	}
	c.t.Fatalf("the stream has ended: %v", c.lines.Err())
	return nil
}

func (c *streamClient) next() delivery {
	var shown api.Message
	hubtest.Must(c.t, json.Unmarshal(c.event(), &shown))
	return c.delivery(shown, shown.Record, c)
}

func (c *streamClient) crash() { _ = c.stream.Close() }
