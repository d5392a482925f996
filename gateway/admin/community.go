package admin

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/community"
)

type communityInput struct {
	InVHost
	RawBody []byte
}

// registerCommunity gives each request a route, whose body is the request's arguments.
func (s *Server) registerCommunity(routes huma.API) {
	arguments := huma.SchemaFromType(routes.OpenAPI().Components.Schemas, reflect.TypeFor[community.Arguments]())
	for _, verb := range community.Verbs() {
		schema := &huma.Schema{Type: huma.TypeObject, Required: verb.Needs, Properties: map[string]*huma.Schema{}, AdditionalProperties: false}
		for _, name := range slices.Concat(verb.Needs, verb.Takes) {
			schema.Properties[name] = arguments.Properties[name]
		}
		operation := huma.Operation{
			OperationID: "community-" + verb.Name, Method: http.MethodPost, Path: "/community/" + verb.Name, Summary: verb.Summary,
			MaxBodyBytes: community.MaxRequest, SkipValidateBody: true, // huma's errors would quote a password
		}
		huma.Register(routes, operation, func(ctx context.Context, in *communityInput) (*answer[broker.Answer], error) {
			reply, err := s.askCommunity(ctx, verb, in)
			return &answer[broker.Answer]{reply}, problemOf(err)
		})
		body := routes.OpenAPI().Paths[operation.Path].Post.RequestBody
		body.Content, body.Required = map[string]*huma.MediaType{"application/json": {Schema: schema}}, len(verb.Needs) > 0
	}
}

func (s *Server) askCommunity(ctx context.Context, verb community.Verb, in *communityInput) (reply broker.Answer, _ error) {
	c := callOf(ctx)
	if len(in.RawBody) == 0 {
		in.RawBody = []byte("{}")
	}
	r, err := community.ParseRequest(in.RawBody)
	if err != nil {
		return reply, Refuse(http.StatusUnprocessableEntity, "%v", err)
	}
	if r.Request != "" && r.Request != verb.Name {
		return reply, Refuse(http.StatusUnprocessableEntity, "request: this route is for %s", verb.Name)
	}
	r.Request = verb.Name
	conn, err := c.connect(in.VHost)
	if err != nil {
		return reply, err
	}
	defer conn.Close()
	if reply, err = conn.Session(0).Request(ctx, r); err != nil {
		return reply, err
	}
	// Members' acts are only logged: they could otherwise push administrators' out of the record.
	if err = conn.Sync(); err == nil && c.user.Admin() && (reply.Result != "" || reply.Records != nil && r.Action != "status") {
		names := slices.DeleteFunc([]string{r.Channel, r.Alliance, r.Member, r.Subject}, func(name string) bool { return name == "" })
		s.record(c, verb.Name, broker.DefaultHost, strings.Join(names, " "), r.Action)
	}
	return reply, err
}

// schemaName keeps the types of the community's replies apart from their namesakes in package api.
func schemaName(t reflect.Type, hint string) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name := huma.DefaultSchemaNamer(t, hint)
	if t.PkgPath() == reflect.TypeFor[community.Reply]().PkgPath() ||
		t == reflect.TypeFor[broker.Answer]() || t == reflect.TypeFor[broker.Journey]() || t == reflect.TypeFor[broker.Stage]() {
		return "Community" + name
	}
	return name
}
