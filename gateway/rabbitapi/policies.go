package rabbitapi

import (
	"slices"

	"github.com/sluicemq/sluice/gateway/internal/manage"
	"github.com/sluicemq/sluice/gateway/internal/rabbitdef"
	"github.com/sluicemq/sluice/gateway/internal/spec"
)

var policyRoutes = slices.Concat(
	ordinaryPolicies.routes("policies", policymaker),
	operatorPolicies.routes("operator-policies", administrator),
)

// A policyKind is a kind of definition.
type policyKind string

const (
	ordinaryPolicies policyKind = spec.Policies
	operatorPolicies policyKind = spec.OperatorPolicies
)

func (k policyKind) routes(path string, owner tag) []route {
	return []route{
		{"GET " + path, management, listOf(k.read, policyName)},
		{"GET " + path + "/{vhost}", management, listOf(k.read, policyName)},
		{"GET " + path + "/{vhost}/{name}", owner, oneOf(k.read, policyName)},
		{"PUT " + path + "/{vhost}/{name}", owner, inVHost(k.put)},
		{"DELETE " + path + "/{vhost}/{name}", owner, k.delete},
	}
}

func policyName(p rabbitdef.Policy) string { return p.Name }

// read returns those of the path's virtual host, or else of each in which the caller has rights.
func (k policyKind) read(c *call) ([]rabbitdef.Policy, error) {
	definitions, err := c.operator.Policies(c.param("vhost"), k == operatorPolicies)
	all := make([]rabbitdef.Policy, len(definitions))
	for i, d := range definitions {
		all[i] = rabbitdef.PolicyOf(d.VHost, d.Name, *d.Policy)
	}
	return all, err
}

func (k policyKind) set(e *manage.Editor, vhost, name string, p rabbitdef.Policy) (created bool, _ error) {
	place := spec.Place{Kind: string(k), VHost: vhost, Name: name}
	settings, err := p.Settings(k == operatorPolicies)
	if err != nil {
		return false, badRequest("%.300s: %v", place, err)
	}
	return e.PutPolicy(place, settings)
}

func (k policyKind) put(c *call) error {
	p, err := readJSON[rabbitdef.Policy](c)
	if err != nil {
		return err
	}
	return c.put(func(e *manage.Editor) (bool, error) { return k.set(e, c.param("vhost"), c.param("name"), p) })
}

func (k policyKind) delete(c *call) error {
	return c.edit(func(e *manage.Editor) error {
		return e.DeletePolicy(spec.Place{Kind: string(k), VHost: c.param("vhost"), Name: c.param("name")})
	})
}
