package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/pipeline"
	"github.com/sluicemq/sluice/core/seal"
)

// Config is all that the broker takes from the configuration.
type Config struct {
	Limits Limits
	// Defaults are the hub's settings for every queue and subscription.
	Defaults Settings
	// Users holds the policies of those users who have one.
	Users map[string]FailurePolicy
	// UserSteps holds the chains of those users who have any.
	UserSteps map[string]pipeline.Chains
	// Keys are those that Settings.Encrypt may name, and those that stored messages need.
	Keys map[string]*seal.Key
	// Hosts need not name the default virtual host.
	Hosts map[string]HostConfig
}

// Limits bound the whole hub. A zero field means its default.
type Limits struct {
	MaxMessageSize  int64         `yaml:"max_message_size" setting:"size" default:"128MiB" doc:"The largest message body, up to 1GiB."`
	Memory          int64         `yaml:"memory" setting:"size" default:"256MiB" doc:"Messages held in memory, in the whole hub. The rest are read back from disk, and large ones wait their turn."`
	Disk            int64         `yaml:"disk" setting:"size" doc:"The journal size at which senders are refused, 4MiB or more. By default, what the volume allows."`
	TransactionIdle time.Duration `yaml:"transaction_idle" default:"5m" doc:"How long a transaction that holds work may stay idle before it is rolled back."`
	DedupWindow     time.Duration `yaml:"dedup_window" default:"10m" doc:"How long a sender's de-duplication key is remembered."`
}

// Validate checks the limits' ranges.
func (l Limits) Validate() error {
	switch {
	case l.MaxMessageSize < 0 || l.MaxMessageSize > 1<<30:
		return errors.New("max_message_size: must be at most 1GiB")
	case l.Disk != 0 && l.Disk < 4<<20:
		return errors.New("disk: must be at least 4MiB")
	}
	return nil
}

// OrDefaults returns the limits with the default in place of each zero.
func (l Limits) OrDefaults() Limits {
	l.MaxMessageSize = cmp.Or(l.MaxMessageSize, 128<<20)
	l.Memory = cmp.Or(l.Memory, 256<<20)
	l.TransactionIdle = cmp.Or(l.TransactionIdle, 5*time.Minute)
	l.DedupWindow = cmp.Or(l.DedupWindow, 10*time.Minute)
	return l
}

// HostConfig describes one virtual host.
type HostConfig struct {
	// Queues and Topics are by name, or by a pattern in which * is any text.
	Queues                     map[string]Settings
	Topics                     map[string]TopicSettings
	Exchanges                  map[string]ExchangeSettings
	Subscriptions              map[string]SubscriptionSettings
	Policies, OperatorPolicies map[string]Policy
	// Aliases are other names of queues and topics that are named exactly above.
	Aliases map[string]message.Destination
	// DefaultQueueType is the x-queue-type of a lasting queue whose client gives none.
	DefaultQueueType string
	Limits           HostLimits
	// Flows holds the chains for ConnOptions.Flow.
	Flows map[string]pipeline.Chains
	// Namespace configures the virtual host's Namespace, and may be nil.
	Namespace NamespaceConfig

	referrers referrers // only in a Config that Clone has returned
}

// Validate checks what no single setting can: names, and how they refer to each other.
func (c HostConfig) Validate() error {
	return cmp.Or(
		checkEach(c.Queues, c.checkQueue), checkEach(c.Topics, c.checkTopic),
		checkEach(c.Exchanges, c.checkExchange), checkEach(c.Subscriptions, c.checkSubscription),
		checkEach(c.Policies, c.checkPolicy), checkEach(c.OperatorPolicies, c.checkOperatorPolicy),
	)
}

func checkEach[V any](all map[string]V, check func(name string) error) error {
	for name := range all {
		if err := check(name); err != nil {
			return err
		}
	}
	return nil
}

// under puts the key of a section before a fault in it, if there is one.
func under(key string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

func (c HostConfig) checkQueue(name string) error { return under("queues", CheckConfiguredName(name)) }

func (c HostConfig) checkTopic(name string) error {
	if err := CheckConfiguredName(name); err != nil && (c.Namespace == nil || !c.Namespace.NamesTopic(name)) {
		return under("topics", err)
	}
	topic := c.Topics[name]
	for range len(c.Topics) {
		if topic.Parent == nil {
			break
		}
		if topic.Parent.Key == name {
			return fmt.Errorf("topics: %q is its own ancestor", name)
		}
		topic = c.Topics[topic.Parent.Key]
	}
	return nil
}

func (c HostConfig) checkExchange(name string) error {
	return under("exchanges", c.exchangeFault(name, c.Exchanges[name]))
}

func (c HostConfig) checkSubscription(name string) error {
	return under("subscriptions", c.subscriptionFault(name, c.Subscriptions[name]))
}

func (c HostConfig) hasExchange(name string) bool {
	_, configured := c.Exchanges[name]
	_, builtIn := BuiltInExchanges[name]
	return configured || builtIn
}

func (c HostConfig) subscriptionFault(name string, s SubscriptionSettings) error {
	switch err := s.Validate(); {
	case name == "" || len(name) > MaxSubscriptionName:
		return fmt.Errorf("the name %.40q must have 1 to %d bytes", name, MaxSubscriptionName)
	case err != nil:
		return fmt.Errorf("%q: %w", name, err)
	}
	for _, source := range s.Sources() {
		if !c.hasExchange(source.Exchange) {
			return fmt.Errorf("%q is to %s, which is not among the exchanges", name, source)
		}
		if kind, known := c.Exchanges[source.Exchange].Kind(); known {
			if err := kind.CheckBinding(source.Key, nil); err != nil {
				return fmt.Errorf("%q is to %s: %w", name, source, err)
			}
		}
	}
	return nil
}

func (c HostConfig) exchangeFault(name string, x ExchangeSettings) error {
	if err := CheckConfiguredName(name); err != nil {
		return err
	}
	kind, known := x.Kind()
	if builtIn, found := BuiltInExchanges[name]; found && builtIn != kind {
		return fmt.Errorf("%q is built in, and its type is %s", name, builtIn)
	} else if found && x.Internal {
		return fmt.Errorf("%q is built in, and cannot be internal", name)
	} else if !known {
		return fmt.Errorf("%q has the unknown type %q", name, x.Type)
	}
	if err := x.checkHashInput(); err != nil {
		return fmt.Errorf("%q: %w", name, err)
	}
	for _, b := range x.Bindings {
		switch {
		case b.User != "" && name != message.TopicExchange:
			return fmt.Errorf("%q has a binding with a user, which only those of %s can have", name, message.TopicExchange)
		case b.To.IsQueue() && naming.IsReserved(b.To.Key):
			return fmt.Errorf("%q is bound to %s, which is a reserved name", name, b.To)
		case !b.To.IsQueue() && b.To.Key != "":
			return fmt.Errorf("%q is bound to %s, but a binding cannot change the routing key; write /queue/NAME or /exchange/NAME", name, b.To)
		case !b.To.IsQueue() && !c.hasExchange(b.To.Exchange):
			return fmt.Errorf("%q is bound to %s, which is not among the exchanges", name, b.To)
		}
		if err := kind.CheckBinding(b.Key, b.Arguments); err != nil {
			return fmt.Errorf("%q: %w", name, err)
		}
	}
	return nil
}

// CheckConfiguredName refuses a name that the configuration may not give a queue, a topic or an exchange.
func CheckConfiguredName(name string) error {
	switch {
	case name == "" || len(name) > message.MaxNameLength:
		return fmt.Errorf("the name %.40q must have 1 to %d bytes", name, message.MaxNameLength)
	case strings.HasPrefix(name, "/"):
		return fmt.Errorf("write the bare name, without the /queue/, /topic/ or /exchange/ of %q", name)
	case naming.IsReserved(name):
		return fmt.Errorf("%q is reserved, as are all names that start with %s", name, message.ReservedPrefix)
	}
	return nil
}

// Validate checks each virtual host, and sees to it that no destination is left in clear for want of its key.
func (c *Config) Validate() error {
	for name, host := range c.Hosts {
		if err := c.checkHost(name, host); err != nil {
			return err
		}
	}
	return c.checkKey(c.Defaults)
}

func (c *Config) checkHost(name string, host HostConfig) (err error) {
	if err := host.Validate(); err != nil {
		return fmt.Errorf("virtual host %q: %w", name, err)
	}
	for _, q := range host.Queues {
		err = cmp.Or(err, c.checkKey(q))
	}
	for _, topic := range host.Topics {
		err = cmp.Or(err, c.checkKey(topic.Settings))
	}
	return err
}

// AddHost checks a new virtual host, and adds it to a Config that Clone has returned.
func (c *Config) AddHost(name string, host HostConfig) error {
	if has(c.Hosts, name) {
		return fmt.Errorf("there is a virtual host %q already", name)
	}
	if err := c.checkHost(name, host); err != nil {
		return err
	}
	c.Hosts[name] = host.clone()
	return nil
}

func (c *Config) checkKey(s Settings) error {
	if s.Encrypt != "" && s.Encrypt != NoEncryption && c.Keys[s.Encrypt] == nil {
		return fmt.Errorf("encrypt: there is no key %.40q", s.Encrypt)
	}
	return nil
}

// Clone returns a copy that Apply can change. It always has the default virtual host.
func (c Config) Clone() *Config {
	c.Users, c.UserSteps = cloneMap(c.Users), cloneMap(c.UserSteps)
	c.Hosts = cloneMap(c.Hosts)
	if _, named := c.Hosts[naming.DefaultHost]; !named {
		c.Hosts[naming.DefaultHost] = HostConfig{}
	}
	for name, host := range c.Hosts {
		c.Hosts[name] = host.clone()
	}
	return &c
}

func (c HostConfig) clone() HostConfig {
	c.Queues, c.Topics = cloneMap(c.Queues), cloneMap(c.Topics)
	c.Exchanges, c.Subscriptions = cloneMap(c.Exchanges), cloneMap(c.Subscriptions)
	c.Aliases, c.Flows = cloneMap(c.Aliases), cloneMap(c.Flows)
	c.Policies, c.OperatorPolicies = cloneMap(c.Policies), cloneMap(c.OperatorPolicies)
	c.referrers = referrers{}
	for _, key := range c.keys() {
		c.referrers.set(key, c.references(key), true)
	}
	return c
}

// cloneMap never returns nil.
func cloneMap[V any](all map[string]V) map[string]V { return maps.Collect(maps.All(all)) }

func (c HostConfig) checkPolicy(name string) error {
	return under(fmt.Sprintf("policies: %q", name), c.Policies[name].check(false))
}

func (c HostConfig) checkOperatorPolicy(name string) error {
	return under(fmt.Sprintf("operator_policies: %q", name), c.OperatorPolicies[name].check(true))
}

// check is Validate, and also checks each value as the argument that it becomes.
func (p Policy) check(operator bool) error {
	if err := p.Validate(); err != nil {
		return err
	}
	arguments := message.Properties{{Name: "x-dead-letter-exchange", Value: message.String("")}}
	for _, each := range p.Definition {
		if operator && each.Name == AlternateExchange {
			return fmt.Errorf("only an ordinary policy can have %s", each.Name)
		}
		arguments.Set("x-"+each.Name, each.Value)
	}
	if _, fault := ParseArguments(arguments); fault != nil {
		return fault
	}
	return nil
}

// HostLimits bound what clients have in one virtual host.
type HostLimits struct {
	MaxConnections *int `yaml:"max_connections" doc:"The most connections of clients. By default, or if it is negative, there is no limit."`
	MaxQueues      *int `yaml:"max_queues" doc:"The number of queues and subscriptions at which clients can make no more."`
}

// Declarations are what lasts in a virtual host, as the settings that would make it again.
// They leave out the bindings and subscriptions that the configuration has already.
type Declarations struct {
	// Queues has the arguments of each, which are none unless it was declared over AMQP.
	Queues        map[string]message.Properties
	Exchanges     map[string]ExchangeSettings
	Subscriptions map[string]SubscriptionSettings
	// LeftOut describes what lasts and no setting can say, each on one line.
	LeftOut []string
}
