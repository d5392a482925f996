package rabbitmq

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

// defaultExchange is what permissions call the exchange that sends to a queue by name.
const defaultExchange = "amq.default"

const saltSize = 4

func (c *converter) users() {
	topics := map[[2]string][]*value{}
	for _, entry := range c.latest("topic_permissions", "user", "vhost", "exchange") {
		key := [2]string{c.text(entry, "user"), c.text(entry, "vhost")}
		topics[key] = append(topics[key], entry)
	}
	permissions := map[string][]*value{}
	for _, entry := range c.latest("permissions", "user", "vhost") {
		name := c.text(entry, "user")
		permissions[name] = append(permissions[name], entry)
	}
	for _, entry := range c.latest("users", "name") {
		name := c.text(entry, "name")
		user := c.user(entry, name)
		if user == nil {
			continue
		}
		unlimited := 0
		for _, p := range permissions[name] {
			h, subject := c.locate(p, "user", name)
			if h == nil {
				continue
			}
			key := [2]string{name, c.text(p, "vhost")}
			g := grant{converter: c, host: h, user: name, subject: subject, entry: p, topics: topics[key]}
			if g.unlimited() {
				unlimited++
			}
			if user.Get("admin") == nil {
				g.write(user.In(h.name))
			}
			c.unread(p, subject)
			delete(topics, key)
		}
		if user.Get("admin") != nil && unlimited < len(c.hosts) {
			c.Notef(entry.at, "user %q: an administrator has every right in every virtual host, where before it had to give itself those it lacked", name)
		}
		delete(permissions, name)
	}
	for name, entries := range permissions {
		for _, p := range entries {
			c.Notef(p.at, "permissions of %q: left out, because there is no such user in the configuration", name)
		}
	}
	for key, entries := range topics {
		for _, p := range entries {
			c.Notef(p.at, "topic permissions of %q: left out, because the user has no permissions in %q", key[0], key[1])
		}
	}
}

// user adds a user without its rights. It returns nil for one that is left out.
func (c *converter) user(entry *value, name string) *draft.Node {
	subject := fmt.Sprintf("user %q", name)
	if err := draft.CheckLogin(name); err != nil {
		c.Notef(entry.at, "%s: left out, because %v", subject, err)
		return nil
	}
	password, hash, algorithm := c.text(entry, "password"), c.text(entry, "password_hash"), c.text(entry, "hashing_algorithm")
	if name == "guest" {
		if password == "guest" || hashes(hash, "guest") {
			c.Notef(entry.at, "%s: left out, because RabbitMQ keeps this well-known login to its own machine and a user in the file is not kept so; give its clients another", subject)
			return nil
		}
		c.Notef(entry.at, "%s: may now log in from other machines too", subject)
	}
	user := c.At("users", name)
	switch prefix := hashPrefix(algorithm, hash); {
	case hash == "" && password != "":
		user.Set("password", draft.Text(password))
	case hash == "":
		c.Notef(entry.at, "%s: has no password, so only a client certificate with this common name logs in", subject)
	case prefix != "" && (access.Account{PasswordHash: prefix + hash}).Validate() == nil:
		user.Set("password_hash", draft.Text(prefix+hash))
	default:
		c.Notef(entry.at, "%s: the password is left out, because its hash is not RabbitMQ's SHA-256 or SHA-512; set one with sluice hash-password", subject)
	}
	for _, tag := range strings.FieldsFunc(strings.Join(c.texts(entry, "tags"), ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		switch tag {
		case "administrator":
			user.Set("admin", draft.Bool(true))
		case "monitoring":
			user.Set("monitor", draft.Bool(true))
		default:
			c.Notef(entry.at, "%s: the tag %q has no counterpart, and is left out", subject, tag)
		}
	}
	c.unread(c.typed(entry, "limits", object), subject)
	c.unread(entry, subject)
	return user
}

// hashes reports whether a hash is that of a password.
func hashes(hash, password string) bool {
	raw, err := base64.StdEncoding.DecodeString(hash)
	if err != nil || len(raw) < saltSize {
		return false
	}
	salted := slices.Concat(raw[:saltSize], []byte(password))
	short, long := sha256.Sum256(salted), sha512.Sum512(salted)
	return bytes.Equal(raw[saltSize:], short[:]) || bytes.Equal(raw[saltSize:], long[:])
}

func hashPrefix(algorithm, hash string) string {
	switch algorithm {
	case "rabbit_password_hashing_sha256":
		return access.RabbitSHA256Prefix
	case "rabbit_password_hashing_sha512":
		return access.RabbitSHA512Prefix
	case "":
		if len(hash) == base64.StdEncoding.EncodedLen(saltSize+sha256.Size) {
			return access.RabbitSHA256Prefix
		}
		return access.RabbitSHA512Prefix
	}
	return ""
}

// A grant is one user's permissions in one virtual host.
type grant struct {
	*converter
	host          *host
	user, subject string
	entry         *value
	topics        []*value
}

// permission reads an expression in which, unlike in a policy, nothing means no name.
func (g grant) permission(source string) expression {
	if source == "" {
		source = "^$"
	}
	return compile(source)
}

func (g grant) unlimited() bool {
	all := len(g.topics) == 0
	for _, key := range []string{"configure", "write", "read"} {
		all = g.permission(g.text(g.entry, key)).everything() && all
	}
	return all
}

func (g grant) write(rights *draft.Node) {
	names := map[string][]string{}
	for _, right := range [][2]string{{"read", "read"}, {"write", "write"}, {"configure", "create"}} {
		key := right[0]
		e := g.permission(g.text(g.entry, key))
		names[key] = g.names(key, e, g.host.queues)
		rights.Include(right[1], g.patterns(key, e, names[key])...)
	}
	for _, entry := range g.topics {
		g.unread(entry, g.subject)
	}
	beyond := func(a, b string) bool {
		return slices.ContainsFunc(names[a], func(name string) bool { return !covered(names[b], name) })
	}
	if !g.permission(g.text(g.entry, "write")).matches(defaultExchange) && len(names["write"]) > 0 {
		g.Notef(g.entry.at, "%s: write gives no queue, because that would let it send to them by name, which took write on %s; it can bind only the queues that it may create",
			g.subject, defaultExchange)
	}
	if beyond("configure", "write") && rights.Get("read") != nil {
		g.Notef(g.entry.at, "%s: create also lets it bind those queues to exchanges that it may read, which took write before", g.subject)
	}
}

// names returns an expression's globs and, if they fall short, the known names that they miss.
func (g grant) names(key string, e expression, known map[string]bool) []string {
	names := slices.Clone(e.globs)
	if e.exact {
		return names
	}
	if source := g.text(g.entry, key); e.match == nil {
		g.Notef(g.entry.at, "%s: %s %q cannot be read, so it grants nothing; write patterns by hand", g.subject, key, source)
	} else {
		g.Notef(g.entry.at, "%s: %s %q has no exact pattern, so it is narrowed; queues and exchanges made later may need adding", g.subject, key, source)
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if e.matches(name) && !covered(e.globs, name) && !strings.Contains(name, "*") {
			names = append(names, name)
		}
	}
	return names
}

func (g grant) patterns(key string, e expression, queues []string) []string {
	if key == "write" {
		// In RabbitMQ, write on a queue is only for binding it.
		if queues = nil; e.matches(defaultExchange) {
			queues = []string{"*"}
		}
	}
	topics, withheld := g.topicLimits(key, e)
	if e.everything() && len(withheld) == 0 && (key == "configure" || slices.Contains(topics, "*")) {
		return []string{"*"}
	}
	var patterns []string
	for _, name := range queues {
		patterns = append(patterns, "/queue/"+name)
	}
	for _, name := range g.exchangesBut(withheld, g.names(key, e, g.host.exchanges)) {
		if strings.Contains(name, "/") {
			g.Notef(g.entry.at, "%s: %s on exchanges named %q is left out, because a right cannot name one with a /", g.subject, key, name)
		} else if name != message.TopicExchange && name != defaultExchange {
			patterns = append(patterns, "/exchange/"+name)
		}
	}
	for _, name := range topics {
		patterns = append(patterns, "/topic/"+name)
	}
	return patterns
}

// exchangesBut replaces each glob that covers a withheld exchange by the others that it covers.
func (g grant) exchangesBut(withheld, globs []string) []string {
	var names []string
	for _, glob := range globs {
		if !slices.ContainsFunc(withheld, func(name string) bool { return access.Match(glob, name) }) {
			names = append(names, glob)
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(g.host.exchanges)) {
			if access.Match(glob, name) && !slices.Contains(withheld, name) && !strings.Contains(name, "*") {
				names = append(names, name)
			}
		}
	}
	return names
}

// topicLimits applies topic permissions. It returns the topics that are allowed, and
// the other exchanges that were allowed only for some routing keys.
func (g grant) topicLimits(key string, e expression) (topics, withheld []string) {
	if key == "configure" {
		return nil, nil
	}
	if e.matches(message.TopicExchange) {
		topics = []string{"*"}
	}
	variables := strings.NewReplacer("{username}", g.user, "{vhost}", g.host.name)
	for _, entry := range g.topics {
		exchange, source := g.text(entry, "exchange"), g.text(entry, key)
		keys := g.permission(variables.Replace(source))
		if strings.Contains(source, "{client_id}") {
			keys = expression{}
		}
		switch kind := g.host.types[exchange]; {
		case !e.matches(exchange) || keys.everything() || kind != "topic" && kind != "":
		case exchange != message.TopicExchange:
			withheld = append(withheld, exchange)
			g.Notef(entry.at, "%s: %s on the exchange %q is withheld, because a right cannot be limited to the routing keys %q; other exchanges are listed by name",
				g.subject, key, exchange, source)
		default:
			if topics = keys.globs; !keys.exact {
				g.Notef(entry.at, "%s: %s on the topics %q has no exact pattern, so it is narrowed to %q", g.subject, key, source, topics)
			}
		}
	}
	return topics, withheld
}
