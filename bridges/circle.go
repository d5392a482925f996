package bridges

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/provenance"
	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/endpoint"
)

// SentProperty carries a message's path of hops through a foreign broker. Clients there may copy it to other messages, so
// it includes digests of the message that it belongs to.
const SentProperty = "sluice_sent"

// ErrAlreadyDelivered is what Producer.Send returns for a topic's message that the far broker's subscribers have
// already had. Nothing is sent, and the message counts as delivered.
var ErrAlreadyDelivered = errors.New("the subscribers there have had the message")

// BrokerName returns a name that all flows to one virtual host of a foreign broker share,
// if they write its address alike. account is whatever else sets its destinations apart.
func BrokerName(s *endpoint.Settings, defaultPort, account string) string {
	first := s.URL
	if len(s.URLs) > 0 {
		first = s.URLs[0]
	}
	u, err := endpoint.Parse(first)
	if err != nil {
		return "" // Validate reports it
	}
	return digest(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), defaultPort), strings.Trim(u.Path, "/"), account)
}

func digest(texts ...string) string {
	hash := sha256.New()
	for _, text := range texts {
		fmt.Fprint(hash, len(text), ":", text)
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

// A mark is the value of SentProperty.
type mark struct {
	// sent is the time in Unix nanoseconds, and with delivery tells equal messages apart.
	sent     int64
	delivery string
	// body is a digest of the body. While that holds, path is the message's.
	body string
	// echo is a digest of the message and of both its addresses, or noEcho if it is never to be dropped.
	echo string
	path provenance.Path
}

const noEcho = "-"

func (k mark) String() string {
	return strings.Join([]string{strconv.FormatInt(k.sent, 10), k.delivery, k.body, k.echo, string(k.path)}, " ")
}

// takeMark removes m's mark, and returns it unless it belongs to another message.
func takeMark(m *message.Message) (k mark, found bool) {
	value, found := m.Properties.Get(SentProperty)
	if !found {
		return k, false
	}
	m.Properties.Delete(SentProperty)
	parts := strings.SplitN(value.String(), " ", 5)
	if len(parts) < 5 || parts[2] != bodyDigest(m) {
		return k, false
	}
	sent, _ := strconv.ParseInt(parts[0], 10, 64) // without one, it is no echo
	return mark{sent, parts[1], parts[2], parts[3], provenance.Path(parts[4])}, true
}

func bodyDigest(m *message.Message) string {
	sum := sha256.Sum256(m.Body)
	return hex.EncodeToString(sum[:8])
}

// echoDigest covers the fields that every broker returns unchanged. If a broker changes one anyway, the echo is
// taken for a new message: a repeat, but no loss.
func echoDigest(m *message.Message, here provenance.Hop, there message.Destination) string {
	var properties []string
	for _, p := range m.Properties {
		if !isBrokerProperty(p.Name) {
			properties = append(properties, p.Name+"\x00"+p.Value.String())
		}
	}
	slices.Sort(properties)
	return digest(append(properties, string(here), there.Exchange, there.Key, m.CorrelationID, m.Type)...)
}

// isBrokerProperty reports whether a broker or a bridge may add or remove a property of that name.
func isBrokerProperty(name string) bool {
	for _, prefix := range [...]string{"x-", "JMS", "_AMQ", "__AMQ", "sluice_", "original-"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return name == "type" || name == "timestamp" || name == "timestamp_in_ms" || IsScheduleProperty(name)
}

// A CircleGuard keeps a sink from passing messages round a circle through its foreign broker.
type CircleGuard struct {
	Env distribution.Env
	// Broker is the BrokerName.
	Broker string
}

// Prepare returns the message to send to an address at the far broker, which shares d's body, or an error for
// Producer.Send to return.
//
// A topic's message is never sent back to where it came from, and is marked so that the source can recognise its
// echo. A queue's message may be the only copy, and an operator may want it sent back. It is marked only when it
// returns to its original address, and stays in the queue if it comes back again.
func (g CircleGuard) Prepare(d *distribution.Delivery, to message.Destination) (*message.Message, error) {
	m := d.Message
	isCopy := m.Destination.IsTopic() || !g.Env.From.IsQueue()
	source, bridged := provenance.SourceOf(m)
	path := provenance.PathOf(m)
	if !isCopy && path == "" && (!bridged || source.Address.Key != to.Key) {
		return m, nil
	}
	exit := provenance.ExitAt(d.Hub, m.Destination, g.Env.Flow)
	cameFromThere := isCopy && bridged && source.Broker == g.Broker && source.Address == to
	switch {
	case isCopy && !to.IsQueue() && (cameFromThere || path.Contains(exit)):
		g.Env.Log.Debug("bridge passed over a message that the subscribers there have had")
		return nil, ErrAlreadyDelivered
	case path.Contains(exit):
		return nil, distribution.Leave(SafeErrorf("the message has come back from the far broker, and is not sent round again"), exit.Selector())
	case cameFromThere:
		return nil, distribution.Reject(SafeErrorf("the message has come from that queue at the far broker, and is not sent back"))
	}
	k := mark{sent: time.Now().UnixNano(), delivery: fmt.Sprintf("%.16s", d.Key), body: bodyDigest(m), echo: noEcho, path: path.Append(exit)}
	if err := k.path.Check(); err != nil {
		return nil, distribution.Reject(SafeErrorf("%v", err))
	}
	if isCopy {
		k.echo = echoDigest(m, provenance.HopAt(d.Hub, m.Destination), to)
	}
	marked := *m
	marked.Properties = slices.Clone(m.Properties)
	marked.Properties.Set(SentProperty, message.String(k.String()))
	return &marked, nil
}
