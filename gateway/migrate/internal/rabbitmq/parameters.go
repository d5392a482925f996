package rabbitmq

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/gateway/internal/rabbitdef"
	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

// limits copies those that a user or a virtual host can have.
func (c *converter) limits(into *draft.Node, given *value, known rabbitdef.LimitFields, subject string) {
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if v := c.typed(given, name, number); v != nil {
			into.Set(strings.ReplaceAll(name, "-", "_"), draft.Literal(v.text))
		}
	}
	c.unread(given, subject)
}

func (c *converter) hostLimits(h *host, given *value, subject string) {
	if len(given.all()) > 0 {
		c.limits(c.In(h.name).At("vhost_limits"), given, rabbitdef.HostLimits(new(policy.HostLimits)), subject)
	}
}

// hostMetadata takes a virtual host's entry, or the metadata in it.
func (c *converter) hostMetadata(h *host, given *value) {
	if description := c.text(given, "description"); description != "" && description != "Default virtual host" {
		c.In(h.name).At("metadata").Set("description", draft.Text(description))
	}
	if tags := rabbitdef.ParseTags(c.texts(given, "tags")...); len(tags) > 0 {
		c.In(h.name).At("metadata").Include("tags", tags...)
	}
	if protected := c.flag(given, "protected_from_deletion", false); protected {
		c.In(h.name).At("metadata").Set("protected", draft.Bool(true))
	}
}

// globalParameters leaves out the two that every RabbitMQ makes for itself.
func (c *converter) globalParameters() {
	for _, entry := range c.latest("global_parameters", "name") {
		name, given := c.text(entry, "name"), entry.get("value")
		if given == nil || name == "internal_cluster_id" || name == "cluster_tags" && len(given.children) == 0 {
			continue
		}
		if err := draft.CheckLogin(name); err != nil {
			c.Notef(entry.at, "global parameter %q: left out, because %v", name, err)
			continue
		}
		text, _ := given.tree().MarshalJSON() // every value has a JSON form
		c.At("global_parameters").Set(name, draft.Text(string(text)))
	}
}
