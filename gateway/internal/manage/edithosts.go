package manage

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/gateway/config"
	"github.com/sluicemq/sluice/gateway/internal/spec"
)

// HostSettings are those of a virtual host itself.
type HostSettings struct {
	Name string
	spec.HostMetadata
	QueueType string
	Limits    policy.HostLimits
}

func hostPlace(kind, vhost string) spec.Place { return spec.Place{Kind: kind, VHost: vhost} }

func hostSettingsIn(set *spec.Set, vhost string) HostSettings {
	s := HostSettings{Name: vhost, QueueType: policy.Classic}
	if vhost == naming.DefaultHost {
		s.Description = "Default virtual host"
	}
	if d := set.Find(hostPlace(spec.Metadata, vhost)); d != nil {
		s.HostMetadata = *d.Metadata
	}
	if d := set.Find(hostPlace(spec.DefaultQueueType, vhost)); d != nil {
		s.QueueType = d.QueueType
	}
	if d := set.Find(hostPlace(spec.HostLimits, vhost)); d != nil {
		s.Limits = *d.HostLimits
	}
	return s
}

type editedHost struct {
	HostSettings
	before HostSettings
}

func (e *Editor) host(name string) *editedHost {
	if e.hosts[name] == nil {
		settings := hostSettingsIn(e.draft.Set, name)
		e.hosts[name] = &editedHost{settings, settings}
	}
	return e.hosts[name]
}

func (e *Editor) needVHost(name string) error {
	if !e.draft.HasVHost(name) {
		return noVHost(name)
	}
	return e.operator.needToEnter(name)
}

// PutVHost makes a virtual host if there is none of that name, and gives its maker all permissions there. It then replaces
// the description, the tags and the default queue type. One that is left empty stays as the configuration file has it.
func (e *Editor) PutVHost(name, description string, tags []string, queueType string) (created bool, _ error) {
	p := spec.Place{Kind: spec.VHosts, Name: name}
	if err := cmp.Or(e.operator.needAdmin(), checkName(p)); err != nil {
		return false, err
	}
	created = !e.draft.HasVHost(name)
	if created {
		if err := e.putSettings(p, config.Mapping()); err != nil {
			return false, err
		}
		maker := e.operator.User.Name()
		if u := e.user(maker); u != nil && u.Permissions != nil && !e.draft.Set.IsFixedUser(maker) {
			u.Permissions[name] = everything
		}
	}
	host := e.host(name)
	if description != "" || len(tags) > 0 || !e.draft.Set.InFile(hostPlace(spec.Metadata, name)) {
		host.Description, host.Tags = description, tags
	}
	if queueType != "" || !e.draft.Set.InFile(hostPlace(spec.DefaultQueueType, name)) {
		host.QueueType = cmp.Or(queueType, policy.Classic)
	}
	return created, nil
}

// EditVHost lets edit change the settings of a virtual host, except its name.
func (e *Editor) EditVHost(name string, edit func(*HostSettings) error) error {
	if err := cmp.Or(e.operator.needAdmin(), e.needVHost(name)); err != nil {
		return err
	}
	if err := edit(&e.host(name).HostSettings); err != nil {
		return errorf(Invalid, "virtual host %q: %v", name, err)
	}
	return nil
}

func (e *Editor) flushHost(name string, h *editedHost) (err error) {
	type metadata struct {
		Description string   `json:"description,omitempty"`
		Tags        []string `json:"tags,omitempty"`
		Protected   bool     `json:"protected,omitempty"`
	}
	type limits struct {
		MaxConnections *int `json:"max_connections,omitempty"`
		MaxQueues      *int `json:"max_queues,omitempty"`
	}
	if old := h.before; old.Description != h.Description || !slices.Equal(old.Tags, h.Tags) || old.Protected != h.Protected {
		err = put(e, hostPlace(spec.Metadata, name), metadata(h.HostMetadata))
	}
	if h.before.QueueType != h.QueueType {
		err = cmp.Or(err, put(e, hostPlace(spec.DefaultQueueType, name), h.QueueType))
	}
	if !reflect.DeepEqual(h.before.Limits, h.Limits) {
		err = cmp.Or(err, put(e, hostPlace(spec.HostLimits, name), limits(h.Limits)))
	}
	return err
}

// needToSetPolicy takes a place whose kind is spec.Policies or spec.OperatorPolicies.
func (e *Editor) needToSetPolicy(p spec.Place) error {
	if p.Kind == spec.OperatorPolicies {
		return cmp.Or(e.operator.needAdmin(), e.needVHost(p.VHost))
	}
	return e.needVHost(p.VHost)
}

// PutPolicy makes or replaces a policy or an operator policy.
func (e *Editor) PutPolicy(p spec.Place, settings policy.Policy) (created bool, _ error) {
	if err := cmp.Or(e.needToSetPolicy(p), checkName(p)); err != nil {
		return false, err
	}
	old := e.draft.Set.Find(p)
	if old != nil && e.draft.Set.InFile(p) && samePolicy(*old.Policy, settings) {
		return false, nil
	}
	return old == nil, put(e, p, message.Properties{
		{Name: "pattern", Value: message.String(settings.Pattern)}, {Name: "apply_to", Value: message.String(settings.ApplyTo)},
		{Name: "priority", Value: message.Int(int64(settings.Priority))}, {Name: "definition", Value: message.Table(settings.Definition)},
	})
}

func samePolicy(a, b policy.Policy) bool {
	return a.Pattern == b.Pattern && a.ApplyTo == b.ApplyTo && a.Priority == b.Priority && sameInJSON(a.Definition, b.Definition)
}

// DeletePolicy deletes a policy or an operator policy.
func (e *Editor) DeletePolicy(p spec.Place) error {
	if err := e.needToSetPolicy(p); err != nil {
		return err
	}
	return e.remove(p)
}

// ClusterNameParameter is the global parameter that names the hub.
const ClusterNameParameter = "cluster_name"

func (e *Editor) needToSetParameter(name string) error {
	if name == ClusterNameParameter {
		return e.operator.needAdmin()
	}
	return nil
}

// PutGlobalParameter makes or replaces one.
func (e *Editor) PutGlobalParameter(name string, value json.RawMessage) (created bool, _ error) {
	p := spec.Place{Kind: spec.GlobalParameters, Name: name}
	if err := cmp.Or(e.needToSetParameter(name), checkName(p)); err != nil {
		return false, err
	}
	compact, err := json.Marshal(value)
	if err != nil {
		return false, errorf(Invalid, "the value of the %s is not JSON", p)
	}
	old := e.draft.Set.Find(p)
	if old != nil && e.draft.Set.InFile(p) {
		if same, _ := json.Marshal(json.RawMessage(old.Parameter)); string(same) == string(compact) {
			return false, nil
		}
	}
	return old == nil, put(e, p, string(compact))
}

// DeleteGlobalParameter deletes one.
func (e *Editor) DeleteGlobalParameter(name string) error {
	if err := e.needToSetParameter(name); err != nil {
		return err
	}
	return e.remove(spec.Place{Kind: spec.GlobalParameters, Name: name})
}
