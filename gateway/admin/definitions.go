package admin

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/internal/catalog"
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/internal/api"
)

const maxDefinition = 256 << 10

// Control is what only the hub's owner can do, since it knows the configuration
// file and the data folder. An error that is the caller's fault is a *spec.Error.
type Control interface {
	Define(catalog.Edit) (created bool, err error)
	// Undefine calls vacate, unless that is nil, once the removal is known to be allowed.
	Undefine(p spec.Place, vacate func() error) (found bool, err error)
	ReloadFile() error
	Export() ([]byte, error)
	Backup(io.Writer) error
	KeyCounter
}

// Definitions looks up what the file and the API have defined. No look-up of one
// thing takes longer as definitions are added. Only Account returns secrets.
type Definitions interface {
	// Find returns nil if there is no such definition.
	Find(spec.Place) *api.Definition
	All() []api.Definition
	// VHosts returns the default virtual host, and then the others in order.
	VHosts() []string
	Users() []api.User
	Account(user string) access.Account
	// Alias returns the destination that has this alias.
	Alias(vhost, name string) (d message.Destination, found bool)
	AliasesOf(vhost string, d message.Destination) []string
}

var nouns = map[string]string{
	api.VHosts: "virtual host", api.Queues: "queue", api.Topics: "topic", api.Exchanges: "exchange",
	api.Flows: "flow", api.Users: "user", api.Groups: "group",
}

// targetOf is how the record of changes names a place.
func targetOf(p spec.Place) string {
	if p.Kind == api.Queues {
		return message.Queue(p.Name).String()
	}
	if p.Kind == api.Topics || p.Kind == api.Exchanges {
		return "/" + nouns[p.Kind] + "/" + p.Name
	}
	return nouns[p.Kind] + " " + p.Name
}

// OfDefinition is embedded in the input of the routes of one definition.
type OfDefinition struct {
	InVHost
	Name string `path:"name" maxLength:"255" doc:"The bare name, with / written as %2F."`
}

func (in OfDefinition) place(kind string) spec.Place {
	if kind == api.VHosts || kind == api.Users || kind == api.Groups {
		return spec.Place{Kind: kind, Name: in.Name}
	}
	return spec.Place{Kind: kind, VHost: in.VHost, Name: in.Name}
}

type defineInput struct {
	OfDefinition
	OnlyNew string `header:"If-None-Match" enum:"*" doc:"Refuses to replace a definition."`
}

type defined struct {
	Status int
	Body   api.Definition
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
		for _, d := range c.hub.Definitions.All() {
			if (d.Kind == api.Users || d.Kind == api.Groups) && !c.seesUsers() {
				continue
			}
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
			if d := c.hub.Definitions.Find(in.place(kind)); d != nil {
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
				return s.define(c, catalog.Edit{Place: in.place(kind), Merge: method == http.MethodPatch, OnlyNew: in.OnlyNew != ""})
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

func listUsers(c *call, _ *struct{}) ([]api.User, error) {
	connections, registered, err := c.countUsers()
	users := append([]api.User{}, c.hub.Definitions.Users()...)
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

func (s *Server) define(c *call, edit catalog.Edit) (_ *defined, err error) {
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
	if d := s.hub.Load().Definitions.Find(edit.Place); d != nil {
		result.Body = *d
	}
	s.record(c, action, edit.VHost, targetOf(edit.Place), string(result.Body.Settings))
	return result, nil
}
