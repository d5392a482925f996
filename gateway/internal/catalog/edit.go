// Package catalog keeps the definitions that are made at run time. It knows no HTTP.
package catalog

import "github.com/sluicemq/sluice/gateway/internal/spec"

// An Edit makes or replaces a definition.
type Edit struct {
	spec.Place
	// Settings are JSON or YAML. With Merge they are a patch.
	Settings       []byte
	Merge, OnlyNew bool
}
