package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

var errNoStream = errors.New("no such stream")

// vhostKey is where a stream's metadata has its virtual host's name, quoted so
// that any bytes survive JSON.
const vhostKey = "sluice.vhost"

// contents describes a stream.
type contents struct {
	vhost       string
	first, last uint64
	missing     uint64 // records between first and last that are not there
}

func (e *engine) createStream(stream, vhost string, first uint64) error {
	_, err := call(e, fmt.Sprintf(server.JSApiStreamCreateT, stream), streamConfig(stream, vhost, first))
	return err
}

func streamConfig(stream, vhost string, first uint64) server.StreamConfig {
	if first == 1 {
		first = 0 // JetStream's default, which writes nothing
	}
	return server.StreamConfig{
		Name:        stream,
		Subjects:    []string{stream},
		Metadata:    map[string]string{vhostKey: strconv.Quote(vhost)},
		Storage:     server.FileStorage,
		Retention:   server.LimitsPolicy,
		Discard:     server.DiscardNew,
		AllowDirect: true,
		FirstSeq:    first,
		// The least allowed. We use no message ids, but each start reads back this much.
		Duplicates: 100 * time.Millisecond,
		// No limit in effect, but setting one selects blocks of 4 MiB rather than
		// 8, and a block is the unit of caching, of cold reads and of purging.
		MaxMsgsPer: math.MaxInt64,
	}
}

func (e *engine) inspect(stream string) (contents, error) {
	info, err := call(e, fmt.Sprintf(server.JSApiStreamInfoT, stream), server.JSApiStreamInfoRequest{})
	if err != nil {
		return contents{}, err
	}
	vhost, err := strconv.Unquote(info.Config.Metadata[vhostKey])
	if err != nil || streamName(vhost) != stream {
		return contents{}, errors.New("this stream is not a Sluice journal; move it out of the data folder")
	}
	first, last := max(info.State.FirstSeq, 1), info.State.LastSeq
	return contents{vhost: vhost, first: first, last: last, missing: last + 1 - first - info.State.Msgs}, nil
}

// purge drops the records below before, which must not be 0: that means all.
func (e *engine) purge(stream string, before uint64) error {
	_, err := call(e, fmt.Sprintf(server.JSApiStreamPurgeT, stream), server.JSApiStreamPurgeRequest{Sequence: before})
	return err
}

// answer has the fields that we use of JetStream's replies.
type answer struct {
	Error  *server.ApiError `json:"error"`
	Config struct {
		Metadata map[string]string `json:"metadata"`
	} `json:"config"`
	State server.StreamState `json:"state"`
}

// call makes one request of the JetStream API.
func call[Request any](e *engine, subject string, request Request) (answer, error) {
	var a answer
	l, err := e.dial()
	if err != nil {
		return a, err
	}
	defer l.close()
	body, err := json.Marshal(request)
	if err != nil {
		return a, err
	}
	if body, err = l.request(subject, nil, body); err != nil {
		return a, err
	}
	switch err := json.Unmarshal(body, &a); {
	case err != nil || a.Error == nil:
		return a, err
	case a.Error.ErrCode == uint16(server.JSStreamNotFoundErr):
		return a, errNoStream
	}
	return a, a.Error
}
