package admin

import (
	"context"
	"reflect"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/channels"
	"github.com/sluicemq/sluice/core/channels/community"
	"github.com/sluicemq/sluice/core/history"
	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/internal/httpapi"
)

type communityInput struct {
	httpapi.InVHost
	RawBody []byte
}

// registerCommunity gives each request a route, whose body is the request's arguments.
func registerCommunity(routes huma.API) {
	arguments := huma.SchemaFromType(routes.OpenAPI().Components.Schemas, reflect.TypeFor[community.Arguments]())
	for _, verb := range community.Verbs() {
		schema := &huma.Schema{Type: huma.TypeObject, Required: verb.Needs, Properties: map[string]*huma.Schema{}, AdditionalProperties: false}
		for _, name := range slices.Concat(verb.Needs, verb.Takes) {
			schema.Properties[name] = arguments.Properties[name]
		}
		operation := route("community-"+verb.Name, "POST /community/"+verb.Name, verb.Summary)
		operation.MaxBodyBytes, operation.SkipValidateBody = community.MaxRequest, true // huma's errors would quote a password
		registerJSON(routes, operation, func(ctx context.Context, o *manage.Operator, in *communityInput) (channels.Answer, error) {
			return o.AskCommunity(ctx, in.VHost, verb.Name, in.RawBody)
		})
		body := routes.OpenAPI().Paths[operation.Path].Post.RequestBody
		body.Content, body.Required = map[string]*huma.MediaType{"application/json": {Schema: schema}}, len(verb.Needs) > 0
	}
}

// schemaName keeps the types of the community's replies apart from their namesakes in package api.
func schemaName(t reflect.Type, hint string) string {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name := huma.DefaultSchemaNamer(t, hint)
	if t.PkgPath() == reflect.TypeFor[community.Reply]().PkgPath() ||
		t == reflect.TypeFor[channels.Answer]() || t == reflect.TypeFor[history.Journey]() || t == reflect.TypeFor[history.Stage]() {
		return "Community" + name
	}
	return name
}
