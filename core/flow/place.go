package flow

import (
	"net/url"
	"strings"

	"github.com/sluicemq/sluice/endpoint"
)

// ShownHosts names a far end to those who may not see the configuration: by scheme and
// host alone, since a path can be a secret.
func ShownHosts(far *endpoint.Settings) string {
	var places []string
	for _, u := range URLs(far) {
		places = append(places, (&url.URL{Scheme: u.Scheme, Host: u.Host}).String())
	}
	return strings.Join(places, ",")
}
