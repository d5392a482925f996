// Package policy is the settings of destinations and their precedence: exact names, patterns, defaults,
// a client's x- arguments and RabbitMQ's policies. A destination and its arguments go in, and its
// rules come out. It holds no message, takes no lock and does no I/O. It is not API.
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/regex"
)

// A Policy gives arguments to the queues and exchanges whose names it matches.
type Policy struct {
	Pattern    string             `yaml:"pattern" setting:"required,allow_empty" doc:"A regular expression, which may match anywhere in a name."`
	ApplyTo    string             `yaml:"apply_to" default:"all" enum:"all,exchanges,queues,classic_queues,quorum_queues,streams" doc:"What it can apply to."`
	Priority   int                `yaml:"priority" doc:"Of the policies that match, only the one with the highest applies; of equals, the first by name."`
	Definition message.Properties `yaml:"definition" doc:"RabbitMQ's keys and values, such as message-ttl, max-length, dead-letter-exchange and alternate-exchange."`
}

// The kinds of thing that a policy applies to, as ApplyTo spells them.
const (
	exchanges     = "exchanges"
	classicQueues = "classic_queues"
	quorumQueues  = "quorum_queues"
	streams       = "streams"
)

// AlternateExchange is the one key that acts on exchanges.
const AlternateExchange = "alternate-exchange"

var (
	// limits are the keys of which the lowest value holds.
	limits = []string{"message-ttl", "expires", "max-length", "max-length-bytes", "delivery-limit", "consumer-timeout"}
	// QueueKeys act on queues. Each is an argument's name without its x-.
	QueueKeys = slices.Concat(limits, []string{"overflow", "dead-letter-exchange", "dead-letter-routing-key", "dead-letter-strategy", "max-age"})

	// placementKeys say where and in which format RabbitMQ keeps a queue. A hub keeps them all alike.
	placementKeys = []string{"queue-leader-locator", "queue-version", "stream-filter-size-bytes"}

	streamKeys = []string{"max-age", "stream-max-segment-size-bytes", "initial-cluster-size"}
	// foreignKeys keep a whole policy from applying to a type of queue, so that the next one does.
	foreignKeys = map[string][]string{
		classicQueues: slices.Concat(streamKeys, []string{
			"delivery-limit", "dead-letter-strategy", "max-in-memory-length", "max-in-memory-bytes", "target-group-size",
		}),
		quorumQueues: slices.Concat(streamKeys, []string{
			"queue-mode", "queue-master-locator", "ha-mode", "ha-params", "ha-sync-mode", "ha-promote-on-shutdown", "ha-promote-on-failure",
		}),
		streams: {
			"expires", "message-ttl", "dead-letter-exchange", "dead-letter-routing-key", "dead-letter-strategy", "max-length", "overflow", "delivery-limit",
			"max-in-memory-length", "max-in-memory-bytes", "target-group-size",
			"queue-mode", "queue-master-locator", "ha-mode", "ha-params", "ha-sync-mode", "ha-promote-on-shutdown", "ha-promote-on-failure",
		},
	}
)

// Known reports whether a definition may have a key. Some only decide where their policy applies.
func Known(key string) bool {
	return key == AlternateExchange || slices.Contains(placementKeys, key) || slices.Contains(QueueKeys, key) ||
		slices.Contains(foreignKeys[classicQueues], key) || slices.Contains(foreignKeys[quorumQueues], key)
}

// Validate checks the pattern and the keys. The values are checked as the arguments that they become.
func (p Policy) Validate() error {
	if _, err := regex.Compile(p.Pattern); err != nil {
		return fmt.Errorf("pattern: %w", err)
	}
	for _, each := range p.Definition {
		if !Known(each.Name) {
			return fmt.Errorf("definition: %.60q is not among %s, %s", each.Name, strings.Join(QueueKeys, ", "), AlternateExchange)
		}
		if _, isText := each.Value.Text(); each.Name == AlternateExchange && !isText {
			return errors.New("definition: alternate-exchange must be an exchange's name; put it in quotes")
		}
	}
	return nil
}

func (p Policy) appliesTo(kind string) bool {
	addressed := p.ApplyTo == kind || cmp.Or(p.ApplyTo, "all") == "all" || p.ApplyTo == "queues" && kind != exchanges
	return addressed && !slices.ContainsFunc(p.Definition, func(each message.Property) bool { return slices.Contains(foreignKeys[kind], each.Name) })
}

type compiled struct {
	Policy
	name    string
	pattern *regex.Regex
}

// ranked policies are in the order in which they are tried.
type ranked []compiled

func compile(name string, p Policy) compiled {
	pattern, _ := regex.Compile(p.Pattern) // a faulty one matches nothing
	return compiled{p, name, pattern}
}

func (p compiled) compare(other compiled) int {
	return cmp.Or(cmp.Compare(other.Priority, p.Priority), strings.Compare(p.name, other.name))
}

func rank(policies map[string]Policy) (all ranked) {
	for name, p := range policies {
		all = append(all, compile(name, p))
	}
	slices.SortFunc(all, compiled.compare)
	return all
}

// updated returns r with the policy of that name as policies has it, or without it.
func (r ranked) updated(name string, policies map[string]Policy) ranked {
	r = slices.DeleteFunc(r, func(p compiled) bool { return p.name == name })
	if !has(policies, name) {
		return r
	}
	p := compile(name, policies[name])
	at, _ := slices.BinarySearchFunc(r, p, compiled.compare)
	return slices.Insert(r, at, p)
}

// find returns the zero value if none applies.
func (r ranked) find(kind, name string) compiled {
	for _, p := range r {
		if p.appliesTo(kind) && p.pattern.Match(name) {
			return p
		}
	}
	return compiled{}
}

// A Set is the policies of one virtual host. The zero Set has none.
type Set struct{ ordinary, operator ranked }

// NewSet takes policies and operator policies, by name.
func NewSet(ordinary, operator map[string]Policy) Set { return Set{rank(ordinary), rank(operator)} }

// Alternate returns the alternate exchange that a policy gives an exchange.
func (s Set) Alternate(exchange string) (string, bool) {
	value, _ := s.ordinary.find(exchanges, exchange).Definition.Get(AlternateExchange)
	return value.Text()
}

// QueueArguments returns the arguments by which a queue behaves, given its own. It does not change those.
func (s Set) QueueArguments(queue string, own message.Properties) message.Properties {
	return s.appliedTo(queue, own).arguments(own)
}

// Applied are the policy and the operator policy of one queue. It is nil if there is neither, and never changes.
type Applied struct {
	// Ordinary and Operator are their names, or empty.
	Ordinary, Operator string
	ordinary, operator message.Properties
}

func (s Set) appliedTo(queue string, own message.Properties) *Applied {
	kind := kindOf(own)
	ordinary, operator := s.ordinary.find(kind, queue), s.operator.find(kind, queue)
	if ordinary.pattern == nil && operator.pattern == nil {
		return nil
	}
	return &Applied{ordinary.name, operator.name, ordinary.Definition, operator.Definition}
}

// Definition returns the two merged, without the queue's own arguments.
func (a *Applied) Definition() (merged message.Properties) {
	for _, each := range slices.Concat(a.ordinary, a.operator) {
		value, _ := merge(each.Name, a.operator, a.ordinary)
		merged.Set(each.Name, value)
	}
	return merged
}

func (a *Applied) arguments(own message.Properties) message.Properties {
	if a == nil || len(a.ordinary)+len(a.operator) == 0 {
		return own
	}
	kind, all := kindOf(own), slices.Clone(own)
	for _, key := range QueueKeys {
		value, found := merge(key, a.operator, a.ordinary)
		if !found {
			continue
		}
		switch argument, given := own.Get("x-" + key); {
		case key == "overflow" && kind == quorumQueues:
			value = QuorumOverflow(value)
		case kind == streams && (key == "max-age" || key == "max-length-bytes"): // a policy can also lengthen retention
		case given && slices.Contains(limits, key):
			value = stricter(value, argument)
		case given:
			value = argument
		}
		all.Set("x-"+key, value)
	}
	if _, found := all.Get("x-dead-letter-exchange"); !found {
		all.Delete("x-dead-letter-routing-key")
	}
	return all
}

// kindOf returns what a queue with those arguments is to a policy.
func kindOf(arguments message.Properties) string {
	switch TypeOf(arguments) {
	case Quorum:
		return quorumQueues
	case Stream:
		return streams
	}
	return classicQueues
}

// QuorumOverflow returns what a quorum queue does when it is told to do this: it has no reject-publish-dlx.
func QuorumOverflow(value message.Value) message.Value {
	if value.String() == "reject-publish-dlx" {
		return message.String("drop-head")
	}
	return value
}

func merge(key string, operator, ordinary message.Properties) (message.Value, bool) {
	imposed, isImposed := operator.Get(key)
	chosen, isChosen := ordinary.Get(key)
	switch {
	case !isImposed:
		return chosen, isChosen
	case isChosen && slices.Contains(limits, key):
		return stricter(imposed, chosen), true
	}
	return imposed, true
}

// stricter returns the lower of two limits. A negative one, which only delivery-limit has, is no limit.
func stricter(a, b message.Value) message.Value {
	first, _ := a.Int()
	second, _ := b.Int()
	if first < 0 || second >= 0 && second < first {
		return b
	}
	return a
}
