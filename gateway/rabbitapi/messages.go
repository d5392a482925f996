package rabbitapi

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/provenance"
	"github.com/sluicemq/sluice/internal/httpapi"
	"github.com/sluicemq/sluice/protocols/amqp"
)

const (
	maxPublishBody = 16 << 20
	maxGetCount    = 100_000
)

var messageRoutes = []route{
	{"POST exchanges/{vhost}/{exchange}/publish", management, onServingNode(namingTheMissing(publish))},
	{"POST queues/{vhost}/{name}/get", management, onServingNode(namingTheMissing(getMessages))},
}

type publication struct {
	RoutingKey *string    `json:"routing_key"`
	Properties fieldTable `json:"properties"`
	Payload    *string    `json:"payload"`
	Encoding   string     `json:"payload_encoding"`
}

func publish(c *call) error {
	arrival := c.operator.Hub().Core.Arrival()
	defer arrival.Release()
	parcel, err := c.ReadMessageBody(arrival, maxPublishBody)
	if httpapi.StatusOf(err) == http.StatusRequestEntityTooLarge {
		return badRequest("the body is larger than %s", humanize.IBytes(maxPublishBody))
	}
	if err != nil {
		return err
	}
	given, err := decodeJSON[publication](parcel.Body())
	if err != nil {
		return err
	}
	m, keys, err := given.message(c.exchangeParam("exchange"))
	if err != nil {
		return err
	}
	routed, err := c.operator.Publish(c.param("vhost"), m, keys)
	if err != nil {
		return err
	}
	return writeJSON(c, map[string]bool{"routed": routed})
}

func (p publication) message(exchange string) (_ *message.Message, keys []string, _ error) {
	if p.RoutingKey == nil || p.Properties == nil || p.Payload == nil {
		return nil, nil, badRequest("routing_key, properties, payload and payload_encoding are all required")
	}
	m, keys, err := amqp.FromProperties(message.Properties(p.Properties))
	if err != nil {
		return nil, nil, badRequest("%v", err)
	}
	m.Destination = message.Destination{Exchange: exchange, Key: *p.RoutingKey}
	switch p.Encoding {
	case "string":
		m.Body = []byte(*p.Payload)
	case "base64":
		m.Body, err = base64.StdEncoding.DecodeString(*p.Payload)
		if err != nil {
			return nil, nil, badRequest("payload: %v", err)
		}
	default:
		return nil, nil, badRequest("payload_encoding must be string or base64")
	}
	return m, keys, checkShort("routing_key", *p.RoutingKey)
}

// ackModes has what becomes of the messages. To look at them counts as a delivery only on a quorum queue, as on RabbitMQ.
var ackModes = map[string]broker.Outcome{
	"ack_requeue_true": broker.Recover, "ack_requeue_false": broker.Ack, "reject_requeue_true": broker.Requeue, "reject_requeue_false": broker.Reject,
}

type getRequest struct {
	Count    *looseInt `json:"count"`
	AckMode  string    `json:"ackmode"`
	Encoding string    `json:"encoding"`
	Truncate *looseInt `json:"truncate"`
}

func (r getRequest) check() error {
	_, knownMode := ackModes[r.AckMode]
	switch {
	case r.Count == nil || *r.Count < 0 || *r.Count > maxGetCount:
		return badRequest("count must be from 0 to %d", maxGetCount)
	case !knownMode:
		return badRequest("ackmode must be ack_requeue_true, ack_requeue_false, reject_requeue_true or reject_requeue_false")
	case r.Encoding != "auto" && r.Encoding != "base64":
		return badRequest("encoding must be auto or base64")
	case r.Truncate != nil && *r.Truncate < 0:
		return badRequest("truncate cannot be negative")
	}
	return nil
}

type gotMessage struct {
	PayloadBytes int             `json:"payload_bytes"`
	Redelivered  bool            `json:"redelivered"`
	Exchange     string          `json:"exchange"`
	RoutingKey   string          `json:"routing_key"`
	Remaining    uint32          `json:"message_count"`
	Properties   json.RawMessage `json:"properties"`
	Payload      string          `json:"payload"`
	Encoding     string          `json:"payload_encoding"`
}

func (r getRequest) describe(e *broker.Event) ([]byte, error) {
	var m message.Message
	if err := e.Decode(&m); err != nil {
		return nil, err
	}
	if e.Limited {
		m.Properties.Set(amqp.DeliveryCountHeader, message.Int(int64(e.Failures)))
	}
	route := provenance.Route(&m)
	// RabbitMQ writes no properties as an empty array.
	got := gotMessage{len(m.Body), e.Redelivered, route.Exchange, route.Key, e.Remaining, json.RawMessage("[]"), "", "string"}
	if properties := amqp.PropertiesOf(&m); len(properties) > 0 {
		got.Properties = tableJSON(properties)
	}
	body := m.Body
	if r.Truncate != nil {
		body = body[:min(len(body), int(*r.Truncate))]
	}
	if r.Encoding == "auto" && utf8.Valid(body) {
		got.Payload = string(body)
	} else {
		got.Payload, got.Encoding = base64.StdEncoding.EncodeToString(body), "base64"
	}
	return json.Marshal(got)
}

// getMessages holds one message at a time. It ends the array only once their outcome is on disk.
func getMessages(c *call) error {
	request, err := readJSON[getRequest](c)
	if err := cmp.Or(err, request.check()); err != nil {
		return err
	}
	ctx, cancel := c.UntilStopping()
	defer cancel()
	begun := false
	err = c.operator.Get(ctx, c.param("vhost"), c.param("name"), int(*request.Count), ackModes[request.AckMode], func(e *broker.Event) error {
		described, err := request.describe(e)
		if err != nil {
			return err
		}
		separator := ","
		if !begun {
			c.Response.Header().Set("Content-Type", "application/json")
			begun, separator = true, "["
		}
		// It is sent at once, so that the message is not settled if the client is known to have gone.
		return c.WriteNow(append([]byte(separator), described...))
	})
	switch {
	case err != nil && begun:
		panic(http.ErrAbortHandler) // so that the client cannot take a part for the whole
	case err != nil:
		return err
	case begun:
		_ = c.WriteNow([]byte("]")) // only the client could be told
	default:
		c.writeBody(http.StatusOK, []byte("[]"))
	}
	return nil
}
