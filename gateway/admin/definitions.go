package admin

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/admin/api"
)

const maxDefinition = 256 << 10

// Control is what only the hub's owner can do, since it knows the configuration
// file and the data folder. An error that is the caller's fault comes from Refuse.
type Control interface {
	Define(Edit) (created bool, err error)
	// Undefine calls vacate, unless that is nil, once the removal is known to be allowed.
	Undefine(p Place, vacate func() error) (found bool, err error)
	ReloadFile() error
	Export() ([]byte, error)
	Backup(io.Writer) error
}

// A Place names a definition. Virtual hosts, users and groups have no VHost.
type Place struct{ Kind, VHost, Name string }

func (p Place) String() string { return fmt.Sprintf("%s %q", nouns[p.Kind], p.Name) }

var nouns = map[string]string{
	api.VHosts: "virtual host", api.Queues: "queue", api.Topics: "topic", api.Exchanges: "exchange",
	api.Flows: "flow", api.Users: "user", api.Groups: "group",
}

// target is how the record of changes names the place.
func (p Place) target() string {
	if p.Kind == api.Queues {
		return message.Queue(p.Name).String()
	}
	if p.Kind == api.Topics || p.Kind == api.Exchanges {
		return "/" + nouns[p.Kind] + "/" + p.Name
	}
	return nouns[p.Kind] + " " + p.Name
}

// An Edit makes or replaces a definition.
type Edit struct {
	Place
	// Settings are JSON or YAML. With Merge they are a patch.
	Settings       []byte
	Merge, OnlyNew bool
}

// OfDefinition is embedded in the input of the routes of one definition.
type OfDefinition struct {
	InVHost
	Name string `path:"name" maxLength:"255" doc:"The bare name, with / written as %2F."`
}

func (in OfDefinition) place(kind string) Place {
	if kind == api.VHosts || kind == api.Users || kind == api.Groups {
		return Place{Kind: kind, Name: in.Name}
	}
	return Place{Kind: kind, VHost: in.VHost, Name: in.Name}
}

type defineInput struct {
	OfDefinition
	OnlyNew string `header:"If-None-Match" enum:"*" doc:"Refuses to replace a definition."`
}

type defined struct {
	Status int
	Body   api.Definition
}

// Removal is embedded in the input of the routes that delete.
type Removal struct {
	IfEmpty      bool `query:"if_empty" doc:"Refuses if messages would be lost."`
	KeepMessages bool `query:"keep_messages" doc:"Removes only a queue's settings, and leaves the queue."`
}

type undefineInput struct {
	OfDefinition
	Removal
}

type definitionsInput struct {
	InHub
	Kind string `query:"kind" enum:"vhosts,queues,topics,exchanges,flows,users,groups"`
}

func (s *Server) registerDefinitions(routes huma.API) {
	show(routes, "list-definitions", "/definitions", "List what the file and the API have defined", func(c *call, in *definitionsInput) ([]api.Definition, error) {
		found := []api.Definition{}
		for _, d := range c.hub.Definitions {
			if (in.Kind == "" || in.Kind == d.Kind) && (d.VHost == "" || in.covers(d.VHost)) {
				found = append(found, d)
			}
		}
		return found, c.needHost(in.VHost)
	})
	show(routes, "list-users", "/users", "List the users", listUsers)
	for kind, noun := range nouns {
		id, path := strings.TrimSuffix(kind, "s"), "/"+kind+"/{name}"
		show(routes, "get-"+id+"-definition", path, "Show the definition of one "+noun, func(c *call, in *OfDefinition) (*api.Definition, error) {
			if d := c.hub.definition(in.place(kind)); d != nil {
				return d, nil
			}
			return nil, Refuse(http.StatusNotFound, "no %s is defined", in.place(kind))
		})
		for method, summary := range map[string]string{http.MethodPut: "Make or replace one ", http.MethodPatch: "Change some settings of one "} {
			operation := huma.Operation{
				OperationID: strings.ToLower(method) + "-" + id, Method: method, Path: path, Summary: summary + noun,
				Description: "The body has the keys that the configuration file has under " + kind + ".NAME, as JSON or YAML. In a PATCH, null removes a key.",
			}
			manage(routes, operation, func(c *call, in *defineInput) (*defined, error) {
				return s.define(c, Edit{Place: in.place(kind), Merge: method == http.MethodPatch, OnlyNew: in.OnlyNew != ""})
			})
		}
		// The handlers read the body themselves, since its keys are the configuration's to check.
		settings := &huma.MediaType{Schema: &huma.Schema{Type: huma.TypeObject, AdditionalProperties: true}}
		described := routes.OpenAPI().Paths[path]
		for _, operation := range []**huma.Operation{&described.Put, &described.Patch} {
			withBody := **operation
			withBody.RequestBody = &huma.RequestBody{Content: map[string]*huma.MediaType{"application/json": settings, "application/yaml": settings}}
			*operation = &withBody
		}
		manage(routes, huma.Operation{OperationID: "delete-" + id, Method: http.MethodDelete, Path: path, Summary: "Delete one " + noun},
			func(c *call, in *undefineInput) (*answer[api.Removed], error) {
				return s.remove(c, in.place(kind), in.Removal)
			})
	}
}

func (h *Hub) definition(p Place) *api.Definition {
	for i, d := range h.Definitions {
		if (Place{d.Kind, d.VHost, d.Name}) == p {
			return &h.Definitions[i]
		}
	}
	return nil
}

func (h *Hub) vhosts() []string {
	names := []string{broker.DefaultHost}
	for _, d := range h.Definitions {
		if d.Kind == api.VHosts {
			names = append(names, d.Name)
		}
	}
	return names
}

func listUsers(c *call, _ *struct{}) ([]api.User, error) {
	connections, registered, err := c.countUsers()
	users := append([]api.User{}, c.hub.Users...)
	for _, name := range registered {
		users = append(users, api.User{Name: name, Owner: api.ByCommunity, HasPassword: true, Groups: []string{}, Rights: map[string]api.Rights{}})
	}
	slices.SortStableFunc(users, func(a, b api.User) int { return strings.Compare(a.Name, b.Name) })
	users = slices.CompactFunc(users, func(a, b api.User) bool { return a.Name == b.Name })
	for i := range users {
		users[i].Connections = connections[users[i].Name]
	}
	return users, err
}

func (s *Server) define(c *call, edit Edit) (_ *defined, err error) {
	if !utf8.ValidString(edit.Name) || strings.ContainsFunc(edit.Name, unicode.IsControl) {
		return nil, invalid("name", errors.New("must be UTF-8 text without control characters"))
	}
	if edit.Settings, err = io.ReadAll(io.LimitReader(c.request.Body, maxDefinition+1)); err != nil {
		return nil, Refuse(http.StatusBadRequest, "cannot read the body: %v", err)
	}
	if len(edit.Settings) > maxDefinition {
		return nil, Refuse(http.StatusRequestEntityTooLarge, "a definition may have %d KiB", maxDefinition>>10)
	}
	created, err := c.hub.Control.Define(edit)
	if err != nil {
		return nil, err
	}
	result, action := &defined{Status: http.StatusOK}, "change"
	if created {
		result.Status, action = http.StatusCreated, "create"
	}
	if d := s.hub.Load().definition(edit.Place); d != nil {
		result.Body = *d
	}
	s.record(c, action, edit.VHost, edit.target(), string(result.Body.Settings))
	return result, nil
}

// remove deletes a definition and the thing itself, which a client may have made without one.
func (s *Server) remove(c *call, p Place, how Removal) (_ *answer[api.Removed], err error) {
	var removed api.Removed
	var found bool
	switch {
	case p.Kind == api.VHosts:
		found, removed.Messages, err = c.removeVHost(p, how)
	case p.Kind == api.Queues && !how.KeepMessages:
		found, removed.Messages, err = c.removeQueue(p, how)
	case p.Kind == api.Exchanges:
		found, err = c.removeExchange(p)
	default:
		found, err = c.hub.Control.Undefine(p, nil)
	}
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, Refuse(http.StatusNotFound, "there is no %s to delete", p)
	}
	detail := ""
	if removed.Messages > 0 {
		detail = fmt.Sprintf("with %d messages", removed.Messages)
	}
	s.record(c, "delete", p.VHost, p.target(), detail)
	return &answer[api.Removed]{removed}, nil
}

func (how Removal) allows(what string, messages int) error {
	if (how.IfEmpty || how.KeepMessages) && messages > 0 {
		return Refuse(http.StatusConflict, "%s still holds %d messages", what, messages)
	}
	return nil
}

func (c *call) removeQueue(p Place, how Removal) (found bool, messages int, err error) {
	host, err := c.host(p.VHost)
	if err != nil {
		return false, 0, err
	}
	d := message.Queue(p.Name)
	queue, live := find(host, d)
	if messages = countsOf(queue).Messages; queue.InTransaction > 0 {
		return false, 0, Refuse(http.StatusConflict, "a prepared transaction has messages of %s; commit it or roll it back first", d)
	}
	if err := how.allows(d.String(), messages); err != nil {
		return false, 0, err
	}
	defined := c.hub.definition(p)
	if defined == nil || defined.Owner != api.ByFile {
		bindings, err := c.bindings(p.VHost)
		if err != nil {
			return false, 0, err
		}
		if i := slices.IndexFunc(bindings, func(b api.Binding) bool { return b.Configured && b.To == d.String() }); i >= 0 {
			return false, 0, Refuse(http.StatusConflict, "the settings of exchange %q bind %s; remove that binding first", bindings[i].Exchange, d)
		}
	}
	if found, err = c.hub.Control.Undefine(p, nil); err != nil || !live {
		return found, 0, err
	}
	// The settings had to go first, or they would make the queue again.
	err = c.durably(p.VHost, func(session *broker.Session) error {
		_, err := session.DeleteQueue(p.Name, false, how.IfEmpty)
		return err
	})
	if err != nil && found && defined != nil {
		if _, lost := c.hub.Control.Define(Edit{Place: p, Settings: defined.Settings, OnlyNew: true}); lost != nil {
			err = fmt.Errorf("%w; the queue has lost its settings: %w", err, lost)
		}
	}
	return true, messages, err
}

func (c *call) removeExchange(p Place) (found bool, err error) {
	exchanges, err := c.hub.Broker.Exchanges(p.VHost)
	if err != nil {
		return false, err
	}
	i := slices.IndexFunc(exchanges, func(x broker.ExchangeStatus) bool { return x.Name == p.Name })
	found, err = c.hub.Control.Undefine(p, nil)
	if err != nil || i < 0 || found && exchanges[i].BuiltIn {
		return found, err
	}
	return true, c.durably(p.VHost, func(session *broker.Session) error { return session.DeleteExchange(p.Name, false) })
}

// removeVHost empties the journal too, which would otherwise bring all back with
// the next virtual host of that name.
func (c *call) removeVHost(p Place, how Removal) (found bool, messages int, err error) {
	host, err := c.host(p.Name)
	if err != nil {
		return false, 0, err
	}
	counts := sumOf(host)
	if counts.InTransaction > 0 {
		return false, 0, Refuse(http.StatusConflict, "the %s has prepared transactions; commit them or roll them back first", p)
	}
	if err := how.allows("the "+p.String(), counts.Messages); err != nil {
		return false, 0, err
	}
	found, err = c.hub.Control.Undefine(p, func() error {
		for _, conn := range c.hub.Broker.Connections() {
			if conn.Host == p.Name {
				c.hub.Broker.Disconnect(conn.ID, "the virtual host has been deleted")
			}
		}
		return c.durably(p.Name, func(session *broker.Session) error { return c.vacate(session, p.Name) })
	})
	return found, counts.Messages, err
}

func (c *call) vacate(session *broker.Session, vhost string) error {
	// Deleting a queue can make dead letters, and with them a queue.
	for range 2 {
		host, err := c.host(vhost)
		if err != nil {
			return err
		}
		for _, d := range host.Destinations {
			if d.Destination.IsQueue() {
				if _, err := session.DeleteQueue(d.Destination.Key, false, false); err != nil {
					return err
				}
			}
		}
	}
	if err := discardRecords(session); err != nil {
		return err
	}
	exchanges, err := c.hub.Broker.Exchanges(vhost)
	for _, x := range exchanges {
		if !x.BuiltIn && err == nil {
			err = session.DeleteExchange(x.Name, false)
		}
	}
	if err != nil {
		return err
	}
	return session.Resume(message.Destination{}, broker.Production|broker.Insertion|broker.Consumption)
}
