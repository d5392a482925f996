package gateway

import (
	"context"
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
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/gateway/config"
	"github.com/sluicemq/sluice/gateway/internal/peer"
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/internal/api"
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
			check(c.root.At(spec.Place{Kind: api.Queues, VHost: vhost, Name: name}.Path()...), q.Encrypt)
		}
		for name, topic := range settings.Topics {
			check(c.root.At(spec.Place{Kind: api.Topics, VHost: vhost, Name: name}.Path()...), topic.Encrypt)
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

// checkRetired refuses a configuration that drops or replaces a key which messages need, or
// drops the name by which a channel's owner has chosen one. It needs mu.
func (h *Hub) checkRetired(next *Config) error {
	retired, renamed := map[seal.ID]string{}, false
	for name, key := range h.config.keys {
		retired[key.ID()], renamed = name, renamed || next.keys[name] == nil
	}
	for _, key := range next.keys {
		delete(retired, key.ID())
	}
	if len(retired) == 0 && !renamed {
		return nil
	}
	vhosts := []string{broker.DefaultHost} // which has the channels
	if len(retired) > 0 {
		vhosts = h.vhostsWithData()
	}
	for _, vhost := range vhosts {
		uses, err := h.keyUses(h.serving, vhost)
		if err != nil {
			return fmt.Errorf("encryption_keys: cannot tell whether the virtual host %q needs a key that is to go: %w", vhost, err)
		}
		for _, use := range uses {
			switch name, goes := retired[use.ID]; {
			case goes && use.Messages > 0:
				advice := "until sluice key reencrypt has freed it"
				if !h.broker.HasHost(vhost) {
					advice = "or name that virtual host again and free the key there with sluice key reencrypt"
				}
				return fmt.Errorf("encryption_keys: the key that is now named %s is needed by %s in the virtual host %q; keep it, under any name, %s",
					name, english.Plural(use.Messages, "message", ""), vhost, advice)
			case len(use.Channels) > 0 && !use.Missing && next.keys[use.Name] == nil:
				return fmt.Errorf("encryption_keys: the key %s is needed by %s, such as %q; keep it under that name until their settings name another",
					use.Name, english.Plural(len(use.Channels), "channel", ""), use.Channels[0])
			}
		}
	}
	return nil
}

// vhostsWithData returns those that the configuration names, and those whose data is only kept. It needs mu.
func (h *Hub) vhostsWithData() []string {
	var names []string
	if h.cluster != nil {
		names = slices.Collect(maps.Keys(h.cluster.ReplicaHolders()))
	} else {
		names = h.store.Hosts()
	}
	for name := range h.config.vhosts() {
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// KeyUsesOutside implements admin.Control.
func (h control) KeyUsesOutside(ctx context.Context, except string) (map[string][]broker.KeyUse, error) {
	h.mu.Lock()
	vhosts := h.vhostsWithData()
	h.mu.Unlock()
	all := map[string][]broker.KeyUse{}
	for _, vhost := range slices.DeleteFunc(vhosts, func(name string) bool { return name == except }) {
		uses, err := h.keyUsesUnlocked(ctx, vhost)
		if err != nil {
			return nil, fmt.Errorf("cannot tell which keys the virtual host %q needs: %w", vhost, err)
		}
		all[vhost] = uses
	}
	return all, nil
}

// keyUsesUnlocked takes mu only for a journal that it has to open itself.
func (h *Hub) keyUsesUnlocked(ctx context.Context, vhost string) ([]broker.KeyUse, error) {
	switch {
	case h.cluster != nil:
	case h.broker.HasHost(vhost):
		count, err := h.broker.Encryption(ctx, vhost)
		return count.Keys, err
	default:
		h.mu.Lock()
		defer h.mu.Unlock()
	}
	return h.keyUses(ctx, vhost)
}

const keysMethod peer.Method[string, []broker.KeyUse] = "hub.keys"

// keyUses asks the node that has the virtual host, since any node may have to serve it next.
// On a single node it needs mu, so that no reload opens a journal that it is reading.
func (h *Hub) keyUses(ctx context.Context, vhost string) ([]broker.KeyUse, error) {
	if h.cluster != nil {
		node, _ := h.cluster.Serving(vhost)
		if node == "" {
			node = h.cluster.ReplicaHolders()[vhost]
		}
		if node != "" && node != h.cluster.Name() {
			return keysMethod.Call(ctx, h.cluster.Network(), node, vhost)
		}
	}
	return h.keyUsesHere(ctx, vhost)
}

func (h *Hub) ownKeyUses(vhost string) ([]broker.KeyUse, error) {
	return h.keyUsesHere(h.serving, vhost)
}

func (h *Hub) keyUsesHere(ctx context.Context, vhost string) (_ []broker.KeyUse, err error) {
	if h.broker.HasHost(vhost) {
		count, err := h.broker.Encryption(ctx, vhost)
		return count.Keys, err
	}
	var log journal.Log
	if h.cluster != nil {
		log, err = h.cluster.ReadReplica(ctx, vhost)
	} else {
		log, err = h.store.Log(vhost)
	}
	if err != nil {
		return nil, err
	}
	return h.broker.KeptKeyUses(ctx, vhost, log)
}
