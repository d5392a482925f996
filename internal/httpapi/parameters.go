package httpapi

import (
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/internal/archive"
	"github.com/sluicemq/sluice/internal/scalar"
)

// A Body is a route's input or output that is nothing but a JSON body.
type Body[T any] struct{ Body T }

// InVHost is embedded in the input of every route that concerns one virtual host.
// It is a query parameter because names such as / do not survive in a path.
type InVHost struct {
	VHost string `query:"vhost" default:"/" maxLength:"255" doc:"The virtual host."`
}

// A Duration is a parameter written as in the configuration, such as 30s or 7d.
type Duration struct {
	value time.Duration
	given bool
}

// Value is 0 unless the parameter was given.
func (d Duration) Value() time.Duration { return d.value }

// Given reports whether the request has the parameter.
func (d Duration) Given() bool { return d.given }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.value, err = scalar.ParseDuration(string(text))
	d.given = true
	return err
}

// Binary describes, for OpenAPI, a body of bytes in any of these media types.
func Binary(mediaTypes ...string) map[string]*huma.MediaType {
	content := map[string]*huma.MediaType{}
	for _, mediaType := range mediaTypes {
		content[mediaType] = &huma.MediaType{Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}
	}
	return content
}

// MessageFiles describes, for OpenAPI, a body that is a file of messages.
func MessageFiles() map[string]*huma.MediaType {
	var mediaTypes []string
	for _, format := range archive.Formats {
		mediaTypes = append(mediaTypes, format.MediaType)
	}
	return Binary(mediaTypes...)
}
