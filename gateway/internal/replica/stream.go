package replica

import (
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/sluicemq/sluice/gateway/internal/store"
)

var errNoStream = errors.New("no such stream")

// vhostKey is where a stream's metadata has its virtual host's name, quoted so
// that any bytes survive JSON.
const vhostKey = "sluice.vhost"

func replicatedConfig(vhost string, first uint64, replicas int) server.StreamConfig {
	stream := store.JournalName(vhost)
	if first == 1 {
		first = 0 // JetStream's default, which writes nothing
	}
	return server.StreamConfig{
		Name:        stream,
		Subjects:    []string{journalPrefix + stream, seedPrefix + stream},
		Replicas:    replicas,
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
