package gateway

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/gateway/admin"
	"github.com/sluicemq/sluice/gateway/admin/api"
	"github.com/sluicemq/sluice/gateway/cluster"
	"github.com/sluicemq/sluice/gateway/config"
)

const maxKeyFile = 4096

// These keep a key that is pasted in the wrong place out of errors: it is longer than any
// name, and does not end as a path does.
var (
	keyName  = regexp.MustCompile(`^[\w.-]{1,40}$`)
	endOfKey = regexp.MustCompile(`(=|[[:xdigit:]]{64})$`)
)

type keySettings struct {
	Key  string `yaml:"key" setting:"secret,shorthand" doc:"The key, best as a variable: 32 bytes in base64 or hexadecimal, as sluice key new makes it."`
	File string `yaml:"file" setting:"path" doc:"A file outside the data folder that holds the key, in place of key."`
}

func (s keySettings) load(data string) (*seal.Key, error) {
	switch {
	case (s.Key == "") == (s.File == ""):
		return nil, errors.New("give either a key or a file")
	case s.File == "":
		return seal.Parse(s.Key)
	case within(data, s.File):
		return nil, fmt.Errorf("%s is in the data folder, so a copy of that would hold the key too; move it elsewhere", s.File)
	}
	file, err := os.Open(s.File)
	if err != nil && endOfKey.MatchString(s.File) {
		return nil, errors.New("file: takes a path, and this is a key; write key: in its place")
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(encoding.Nop.NewDecoder())), maxKeyFile))
	if err != nil {
		return nil, err
	}
	key, err := seal.Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s holds no key: %w", s.File, err)
	}
	return key, nil
}

// within reports whether a file lies in a folder, by whatever links it is named.
func within(folder, file string) bool {
	outer, err := os.Stat(folder)
	if err != nil {
		return false
	}
	for file, _ = filepath.EvalSymlinks(file); file != filepath.Dir(file); {
		file = filepath.Dir(file)
		if each, err := os.Stat(file); err == nil && os.SameFile(outer, each) {
			return true
		}
	}
	return false
}

// loadKeys fills c.keys, and checks the names by which destinations refer to them.
func (c *Config) loadKeys() {
	c.keys = map[string]*seal.Key{}
	names, byID := slices.Sorted(maps.Keys(c.settings.Keys)), map[seal.ID]string{}
	for _, name := range names {
		at := c.root.Key("encryption_keys")
		if !keyName.MatchString(name) || name == broker.NoEncryption {
			at.Faultf("a key's name has 1 to 40 letters, digits, dots, dashes and underscores, and is not off")
			return
		}
		switch key, err := c.settings.Keys[name].load(c.settings.Data); {
		case err != nil:
			at.Key(name).Faultf("%v", err)
		case byID[key.ID()] != "":
			at.Key(name).Faultf("this is the same key as %s; make another with sluice key new", byID[key.ID()])
		default:
			c.keys[name], byID[key.ID()] = key, name
		}
	}
	check := func(at config.Section, name string) {
		switch {
		case name == "" && at.Key("encrypt").Present():
			at.Key("encrypt").Faultf("is empty; name one of encryption_keys, or write off")
		case name == "" || name == broker.NoEncryption || slices.Contains(names, name):
		case len(names) == 0:
			at.Key("encrypt").Faultf("takes the name of a key, and the configuration file has no encryption_keys")
		default:
			at.Key("encrypt").Faultf("takes off, or the name of one of encryption_keys: %s", strings.Join(names, ", "))
		}
	}
	check(c.root.Key("defaults"), c.settings.Defaults.Encrypt)
	if community := c.settings.Community; community != nil {
		check(c.root.At("community", "inbox"), community.Inbox.Encrypt)
		for name, ch := range community.Channels {
			check(c.root.At("community", "channels", name), ch.Encrypt)
		}
	}
	for vhost, settings := range c.vhosts() {
		for name, q := range settings.Queues {
			check(c.root.At(pathOf(admin.Place{Kind: api.Queues, VHost: vhost, Name: name})...), q.Encrypt)
		}
		for name, topic := range settings.Topics {
			check(c.root.At(pathOf(admin.Place{Kind: api.Topics, VHost: vhost, Name: name})...), topic.Encrypt)
		}
	}
}

func (c *Config) keyIDs() map[string]string {
	ids := map[string]string{}
	for name, key := range c.keys {
		ids[name] = key.ID().String()
	}
	return ids
}

// checkRetired refuses a configuration that drops or replaces a key which messages need.
func (h *Hub) checkRetired(next *Config) error {
	retired := map[seal.ID]bool{}
	for _, key := range h.config.keys {
		retired[key.ID()] = true
	}
	for _, key := range next.keys {
		delete(retired, key.ID())
	}
	if len(retired) == 0 {
		return nil
	}
	for vhost := range h.config.vhosts() {
		uses, err := h.keyUses(vhost)
		if err != nil {
			return fmt.Errorf("encryption_keys: cannot tell whether the virtual host %q needs a key that is to go: %w", vhost, err)
		}
		for _, use := range uses {
			if retired[use.ID] && use.Messages > 0 {
				return fmt.Errorf("encryption_keys: the key that is now named %s is needed by %s in the virtual host %q; keep it, under any name, until sluice key reencrypt has freed it",
					use.Name, english.Plural(use.Messages, "message", ""), vhost)
			}
		}
	}
	return nil
}

const keysService = "hub.keys"

// keyUses asks the node that serves the virtual host, since any node may have to serve it next.
func (h *Hub) keyUses(vhost string) ([]broker.KeyUse, error) {
	if h.cluster != nil {
		if node, _ := h.cluster.Serving(vhost); node != "" && node != h.cluster.Name() {
			return cluster.Call[[]broker.KeyUse](h.serving, h.cluster, node, keysService, vhost)
		}
	}
	uses, err := h.ownKeyUses(vhost)
	if broker.CodeOf(err) == broker.NotFound { // nobody serves it, and a reload may be what that takes
		return nil, nil
	}
	return uses, err
}

func (h *Hub) ownKeyUses(vhost string) ([]broker.KeyUse, error) {
	count, err := h.broker.Encryption(h.serving, vhost)
	return count.Keys, err
}
