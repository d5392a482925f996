// Package channels is members, their channels and their mailboxes. It is the broker's Namespace for those
// reserved names: it checks and routes posts, carries out requests, and stores what they change. The rules of
// who may ask for what are in package community. It reaches the broker only through a VirtualHost and a
// Session, and knows no protocol. It is not API.
package channels

import (
	"sync"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/channels/community"
	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
)

// Config is the members and channels that the configuration names. The settings
// of those channels are among the virtual host's topics.
type Config struct {
	community.Config
	// Inbox is for every inbox.
	Inbox policy.Settings
}

// NamesTopic implements policy.NamespaceConfig.
func (c *Config) NamesTopic(topic string) bool {
	channel, ok := community.ChannelOf(message.Topic(topic))
	return ok && c.Channels[channel].Owner != ""
}

// SharedSettings implements policy.NamespaceConfig.
func (c *Config) SharedSettings() map[string]policy.Settings {
	return map[string]policy.Settings{"community.inbox": c.Inbox}
}

// A Parser reads the parts of a request that are written as in the configuration.
type Parser interface {
	// ChannelSettings applies a merge patch, which may be nil, to a channel's settings,
	// and opens their steps. Without mayScript, the patch may give no step.Scripted one.
	ChannelSettings(channel string, stored, patch []byte, maxSize int64, mayScript bool) (merged []byte, _ policy.Settings, _ error)
	// Keep reads the bounds of a history.
	Keep(text []byte) (policy.Keep, error)
}

// New returns broker.Options.Namespace. Without a parser, requests may carry no settings.
func New(parser Parser) func(*broker.VirtualHost) broker.Namespace {
	return func(host *broker.VirtualHost) broker.Namespace {
		return &namespace{host: host, parser: parser, settings: map[string]channelSettings{}}
	}
}

// A namespace is the channels of one virtual host. Only the default one can have any, but the names are reserved in all.
type namespace struct {
	host   *broker.VirtualHost
	parser Parser
	state  *community.State
	// settings are those of the channels that requests have made.
	settings map[string]channelSettings
	// preparing is held while a password is hashed or steps are opened, so that a flood of such requests has one processor at most.
	preparing sync.Mutex
}

// of returns the namespace of a session's virtual host, which New must have made.
func of(s *broker.Session) *namespace { return s.Namespace().(*namespace) }

// records has those of package community.
var records = table.Table[string, string]{Name: "community", Key: table.Text, Value: table.Text}

// Load implements broker.Namespace.
func (n *namespace) Load() (err error) {
	n.state, err = community.Load(env{n}, n.host.Journal().All(records.Name))
	return err
}

// Configure implements broker.Namespace.
func (n *namespace) Configure() {
	if n.host.Name() != naming.DefaultHost {
		return
	}
	var named *community.Config
	if config := n.config(); config != nil {
		named = &config.Config
	}
	n.state.Configure(named)
	n.apply(n.state.TakeChanges(), nil)
}

// config returns nil if members and channels are not configured.
func (n *namespace) config() *Config {
	config, _ := n.host.Config().Namespace.(*Config)
	return config
}

// Close implements broker.Namespace.
func (n *namespace) Close() {
	for _, settings := range n.settings {
		settings.close()
	}
}

// Governs implements policy.Namespace.
func (n *namespace) Governs(d message.Destination) bool { return naming.IsChannelName(d) }

// Owns implements policy.Namespace.
func (n *namespace) Owns(user string, d message.Destination) bool {
	channel, ok := community.ChannelOf(d)
	return ok && n.state.Owns(user, channel)
}

// HoldsMessages implements policy.Namespace. What is sent to an outbox becomes a post first.
func (n *namespace) HoldsMessages(d message.Destination) bool { return !community.IsOutbox(d) }

// Registered returns the users who exist only as members, if the default virtual host is served here.
func Registered(b *broker.Broker) (names []string) {
	b.WithNamespace(naming.DefaultHost, func(own broker.Namespace) {
		n := own.(*namespace)
		for name := range n.state.Members() {
			if user := n.host.Users().Lookup(name); user != nil && user.Registration() != "" {
				names = append(names, name)
			}
		}
	})
	return names
}

// env is the virtual host as package community sees it.
type env struct{ *namespace }

func (e env) IsUser(name string) bool         { return e.host.Users().Lookup(name) != nil }
func (e env) Serial() uint64                  { return e.host.Journal().NextID() }
func (e env) Now() time.Time                  { return e.host.Now() }
func (e env) HasMailboxes(member string) bool { return len(e.mailboxesOf(member)) > 0 }

func (e env) Holds(queue string) (count int) {
	if q := e.host.Queue(queue); q != nil {
		count, _ = q.Total()
	}
	return count
}

func (e env) Full(queue string) bool {
	q := e.host.Queue(queue)
	return q != nil && q.RefusesWhenFull() && !q.HasRoom(1, 1)
}

func (e env) Stored(key string) string {
	text, _, _ := records.Get(e.host.Journal(), key) // any text parses
	return text
}
