package nats

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/sluicemq/sluice/bridges"
	"github.com/sluicemq/sluice/endpoint"
)

// pullBytes stays well below the 64 MiB that a server lets wait for a client before it cuts it off.
const pullBytes = 8 << 20

// A puller asks a consumer for messages, one request at a time and within the consumer's limits. It is ours because
// the library's passes over the server's refusals in silence, and over an empty message with the header Status.
type puller struct {
	conn         *nats.Conn
	subscription *nats.Subscription
	subject      string
	inbox        string
	request      pullRequest
	timeout      time.Duration

	number  int  // of the latest request
	awaited int  // messages that it may yet bring
	single  bool // the next message is above the limit in bytes
}

type pullRequest struct {
	Batch    int           `json:"batch"`
	MaxBytes int           `json:"max_bytes,omitempty"`
	Expires  time.Duration `json:"expires"`
	Group    string        `json:"group,omitempty"`
}

func newPuller(c *conn, t *endpoint.Target, info *jetstream.ConsumerInfo) (p *puller, err error) {
	limits := info.Config
	p = &puller{
		conn: c.Conn, subject: "$JS.API.CONSUMER.MSG.NEXT." + info.Stream + "." + info.Name, inbox: c.NewInbox() + ".", timeout: t.Timeout,
		request: pullRequest{
			Batch: capAt(limits.MaxAckPending, limits.MaxRequestBatch), MaxBytes: capAt(pullBytes, limits.MaxRequestMaxBytes),
			Expires: capAt(bridges.Heartbeat(t), limits.MaxRequestExpires),
		},
	}
	if len(limits.PriorityGroups) > 0 {
		p.request.Group = limits.PriorityGroups[0]
	}
	p.subscription, err = c.SubscribeSync(p.inbox + "*")
	if err != nil {
		return nil, err
	}
	return p, p.subscription.SetPendingLimits(-1, -1) // the request bounds them
}

// capAt returns the smaller of wanted and limit. A limit of zero means none.
func capAt[N int | time.Duration](wanted, limit N) N { return min(wanted, cmp.Or(limit, wanted)) }

func (p *puller) next(ctx context.Context) (*nats.Msg, error) {
	for {
		if p.awaited == 0 {
			if err := p.sendRequest(); err != nil {
				return nil, err
			}
		}
		m, err := p.receive(ctx)
		switch {
		case err != nil:
			return nil, err
		case m.Reply != "": // a status has nowhere to be acknowledged
			p.awaited, p.single = p.awaited-1, false
			return m, nil
		case m.Subject == p.inbox+strconv.Itoa(p.number):
			if err := p.handleStatus(m.Header.Get("Status"), m.Header.Get("Description")); err != nil {
				return nil, err
			}
		}
	}
}

func (p *puller) sendRequest() error {
	request := p.request
	if p.single {
		request.Batch, request.MaxBytes = 1, 0
	}
	p.number, p.awaited = p.number+1, request.Batch
	body, _ := json.Marshal(request) // it has only numbers and text
	return p.conn.PublishRequest(p.subject, p.inbox+strconv.Itoa(p.number), body)
}

func (p *puller) receive(ctx context.Context) (*nats.Msg, error) {
	if waiting, _, _ := p.subscription.Pending(); waiting > 0 {
		return p.subscription.NextMsgWithContext(ctx)
	}
	waitCtx, cancel := context.WithTimeout(ctx, p.request.Expires+p.timeout)
	defer cancel()
	m, err := p.subscription.NextMsgWithContext(waitCtx)
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, bridges.SafeErrorf("the consumer gives no answer; it may have been deleted")
	}
	return m, err
}

// handleStatus handles the status message that ends the latest request.
func (p *puller) handleStatus(code, description string) error {
	switch {
	case code == "408", code == "404":
	case code == "409" && strings.Contains(description, "Exceeds MaxBytes"):
		p.single = p.awaited == p.request.Batch
	case code == "409" && description == "Batch Completed":
	default:
		return bridges.WithCode(fmt.Errorf("the consumer answered %s %s", code, description), code)
	}
	p.awaited = 0
	return nil
}
