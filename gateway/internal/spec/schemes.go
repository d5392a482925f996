package spec

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/endpoint"
)

// traitsOf combines what all sources and sinks with that scheme declare about their URLs. A named connection
// may serve either kind, and a connector that replaces a built-in one must not lose its protections.
func (o *Options) traitsOf(scheme string) (local bool, secret endpoint.SecretParts) {
	scheme = strings.ToLower(scheme)
	add := func(names []string, isLocal bool, parts endpoint.SecretParts) {
		if slices.Contains(names, scheme) {
			local, secret.Path, secret.User = local || isLocal, secret.Path || parts.Path, secret.User || parts.User
		}
	}
	for _, s := range slices.Concat(o.Sources, sources()) {
		add(s.Names, s.Local, s.Secret)
	}
	for _, s := range slices.Concat(o.Sinks, sinks()) {
		add(s.Names, s.Local, s.Secret)
	}
	return local, flow.SecretParts(scheme, secret)
}
