package httpapi

import (
	"io"
	"iter"
	"net/http"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/internal/archive"
)

// ReadMessageBody reads the request's body as that of one message. It takes memory
// only as bytes arrive, whatever length was announced.
func (c *Call) ReadMessageBody(b *broker.Broker) ([]byte, error) {
	limit := b.Limits().MaxMessageSize
	tooLarge := Errorf(http.StatusRequestEntityTooLarge, "the body is larger than limits.max_message_size, which is %s", humanize.IBytes(uint64(limit)))
	if c.Request.ContentLength > limit {
		return nil, tooLarge
	}
	counted := &countedBody{from: c.Body(), share: b.Arrival()}
	defer counted.share.Release()
	body, err := io.ReadAll(io.LimitReader(counted, limit+1))
	switch {
	case refusal.CodeOf(err) != 0:
		return nil, Problem(err)
	case err != nil:
		return nil, Errorf(http.StatusBadRequest, "the body did not arrive whole, so nothing was sent")
	case int64(len(body)) > limit:
		return nil, tooLarge
	}
	return body, nil
}

// ReadMessageFile reads the request's body as a file of messages. Only the one that is arriving takes memory.
func (c *Call) ReadMessageFile(b *broker.Broker) iter.Seq2[archive.Entry, error] {
	return func(yield func(archive.Entry, error) bool) {
		counted := &countedBody{from: c.Body(), share: b.Arrival()}
		defer counted.share.Release()
		for entry, err := range archive.Read(counted, b.Limits().MaxMessageSize) {
			if !yield(entry, err) {
				return
			}
			counted.size = 0
		}
	}
}

// A countedBody counts towards the hub's limit on partly received messages.
type countedBody struct {
	from  io.Reader
	share *broker.Arrival
	size  int
}

func (b *countedBody) Read(p []byte) (int, error) {
	if err := b.share.Hold(b.size); err != nil {
		return 0, err
	}
	n, err := b.from.Read(p)
	b.size += n
	return n, err
}
