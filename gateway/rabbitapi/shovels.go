package rabbitapi

import (
	"cmp"
	"time"

	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/gateway/internal/rabbitdef"
)

var shovelRoutes = []route{
	{"GET shovels", monitoring, listOf(readShovelStates, shovelState.name)},
	{"GET shovels/{vhost}", monitoring, listOf(readShovelStates, shovelState.name)},
	{"GET shovels/vhost/{vhost}/{name}", policymaker, oneOf(readShovels, parameterName)},
	{"DELETE shovels/vhost/{vhost}/{name}", policymaker, onServingNode(deleteShovel)},
	{"DELETE shovels/vhost/{vhost}/{name}/restart", administrator, onServingNode(restartShovel)},
}

type shovelState struct {
	Name      string `json:"name"`
	VHost     string `json:"vhost"`
	Node      string `json:"node"`
	Type      string `json:"type"`
	State     string `json:"state"`
	Reason    string `json:"reason,omitempty"`
	Timestamp string `json:"timestamp,omitempty"`
	Forwarded uint64 `json:"forwarded"`

	SourceURI      string `json:"src_uri"`
	SourceProtocol string `json:"src_protocol"`
	SourceQueue    string `json:"src_queue,omitempty"`
	SourceExchange string `json:"src_exchange,omitempty"`
	SourceKey      string `json:"src_exchange_key,omitempty"`
	SourceAddress  string `json:"src_address,omitempty"`

	TargetURI      string `json:"dest_uri"`
	TargetProtocol string `json:"dest_protocol"`
	TargetQueue    string `json:"dest_queue,omitempty"`
	TargetExchange string `json:"dest_exchange,omitempty"`
	TargetKey      string `json:"dest_exchange_key,omitempty"`
	TargetAddress  string `json:"dest_address,omitempty"`
}

func (s shovelState) name() string { return s.Name }

func shovelStateOf(s manage.ShovelState) shovelState {
	from, to, at := s.From, s.To, s.LastSuccess
	state := shovelState{
		Name: s.Name, VHost: s.VHost, Node: s.Node, Type: "dynamic", State: "running", Forwarded: s.Messages,
		SourceURI: s.FromURI, SourceProtocol: from.Protocol, SourceQueue: from.Queue, SourceExchange: from.Exchange, SourceKey: from.Key, SourceAddress: from.Address,
		TargetURI: s.ToURI, TargetProtocol: to.Protocol, TargetQueue: to.Queue, TargetExchange: to.Exchange, TargetKey: to.Key, TargetAddress: to.Address,
	}
	switch s.State {
	case flow.Starting:
		state.State = "starting"
	case flow.Retrying, flow.Stopped:
		state.State, state.Reason, at = "terminated", cmp.Or(s.Error, "its flow is stopped"), s.LastErrorAt
	}
	if !at.IsZero() {
		state.Timestamp = at.UTC().Format(time.DateTime)
	}
	return state
}

func readShovelStates(c *call) (all []shovelState, _ error) {
	states, err := c.operator.ShovelStates(c.context(), c.param("vhost"))
	for _, s := range states {
		all = append(all, shovelStateOf(s))
	}
	return all, err
}

func readShovels(c *call) (all []rabbitdef.Parameter, _ error) {
	shovels, err := c.operator.Shovels(c.param("vhost"))
	for _, s := range shovels {
		all = append(all, parameterOf(rabbitdef.ShovelComponent, s.VHost, s.Name, s.Value))
	}
	return all, err
}

func deleteShovel(c *call) error {
	return c.writeDone(c.operator.DeleteShovel(c.context(), c.param("vhost"), c.param("name")))
}

func restartShovel(c *call) error {
	return c.writeDone(c.operator.RestartShovel(c.param("vhost"), c.param("name")))
}
