package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/gateway/config"
	"github.com/sluicemq/sluice/gateway/internal/catalog"
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/internal/api"
)

// A definition made through the API is kept as a fragment of configuration, and
// grafted into the file's tree before that is decoded. So it has the file's keys
// and the file's checks.
type fragments map[spec.Place]config.Section

const (
	// In the broker's store, a fragment's key is this and its place as a JSON array.
	fragmentPrefix = "definition "
	maxFragments   = 10_000
)

func storedKey(p spec.Place) string {
	key, _ := json.Marshal([]string{p.Kind, p.VHost, p.Name}) // strings cannot fail
	return fragmentPrefix + string(key)
}

func readFragments(stored map[string]string) (fragments, error) {
	all := fragments{}
	for key, text := range stored {
		if array, ours := strings.CutPrefix(key, fragmentPrefix); ours {
			var place [3]string
			value, err := config.ParseValue([]byte(text))
			if err = errors.Join(err, json.Unmarshal([]byte(array), &place)); err != nil {
				return nil, fmt.Errorf("the %s in the journal is damaged: %w", key, err)
			}
			value.MarkStored()
			all[spec.Place{Kind: place[0], VHost: place[1], Name: place[2]}] = value
		}
	}
	return all, nil
}

func (c *Config) fileNames(p spec.Place) bool { return c.file.At(p.Path()...).Present() }

// with returns c's file and the fragments as one configuration. It leaves out
// those that the file names too. Those of a virtual host that is gone, or of the
// user that the options name, are kept but have no effect.
func (c *Config) with(made fragments) (*Config, error) {
	root, kept := c.file.Copy(), fragments{}
	// A virtual host comes before what is in it.
	for _, p := range slices.SortedFunc(maps.Keys(made), comparePlaces) {
		if c.fileNames(p) {
			continue
		}
		kept[p] = made[p]
		path := p.Path()
		if root.At(path[:len(path)-2]...).Present() && (p.Kind != api.Users || p.Name != c.options.User) {
			root.Graft(made[p], path...)
		}
	}
	next, err := decode(root, c.options)
	if err == nil {
		err = next.checkExposure()
	}
	if err != nil {
		return nil, err
	}
	next.file, next.path, next.made = c.file, c.path, kept
	return next, nil
}

func comparePlaces(a, b spec.Place) int {
	return cmp.Or(cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
}

// withStored is with for a file that has just been read.
func (c *Config) withStored(made fragments) (*Config, error) {
	if len(made) == 0 && len(c.made) == 0 {
		c := *c
		c.made = fragments{}
		return &c, c.checkExposure()
	}
	next, err := c.with(made)
	if err != nil && !slices.ContainsFunc(slices.Collect(maps.Keys(made)), func(p spec.Place) bool { return p.Kind == api.Users }) {
		if exposed := c.checkExposure(); exposed != nil {
			return nil, exposed
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the file does not fit the definitions made through the API (%s); put back what they need, or define them in the file, which then takes them over", faultText(err))
	}
	return next, nil
}

// faultText leaves out the file's name where a fault is not in the file.
func faultText(err error) string {
	faults, ok := errors.AsType[config.Faults](err)
	if !ok {
		return err.Error()
	}
	var texts []string
	for _, f := range faults[:min(len(faults), 20)] {
		if f.Line > 0 {
			f.Text = f.Error()
		}
		texts = append(texts, f.Text)
	}
	return strings.Join(texts, "; ")
}

// storeFragments writes the difference between two sets of fragments.
func (h *Hub) storeFragments(old, next fragments) error {
	changes := map[string]string{}
	for p := range old {
		if !next[p].Present() {
			changes[storedKey(p)] = ""
		}
	}
	for p, value := range next {
		if old[p] != value {
			changes[storedKey(p)] = string(value.JSON())
		}
	}
	if len(changes) == 0 {
		return nil
	}
	if h.node != nil {
		return h.node.define(changes)
	}
	return h.broker.Store(changes)
}

// control is the hub as the API drives it.
type control struct{ *Hub }

func (h control) mayChange(p spec.Place) error {
	_, hosted := h.config.vhosts()[p.VHost]
	switch {
	case h.closed:
		return spec.Errorf(spec.Unavailable, "the hub is stopping")
	case p.VHost != "" && !hosted:
		return spec.Errorf(spec.NotFound, "there is no virtual host %q", p.VHost)
	case p.Kind == api.VHosts && p.Name == broker.DefaultHost:
		return spec.Errorf(spec.Conflict, "the virtual host / always exists")
	case h.config.fileNames(p):
		return spec.Errorf(spec.Conflict, "the configuration file owns the %s; change it there, and reload", p)
	case p.Kind == api.Users && p.Name == h.config.options.User:
		return spec.Errorf(spec.Conflict, "SLUICE_USER names the %s, so the API cannot change it", p)
	}
	return nil
}

// Define implements admin.Control.
func (h control) Define(edit catalog.Edit) (created bool, err error) {
	value, err := config.ParseValue(edit.Settings)
	switch {
	case err != nil:
	case !value.IsMapping():
		err = errors.New("the settings must be keys and values, as in the configuration file")
	case edit.Kind == api.Users:
		value, err = hashPassword(value)
	case edit.Kind == api.VHosts && string(value.JSON()) != "{}":
		err = errors.New("a virtual host has no settings; make its queues, topics, exchanges and flows one by one")
	}
	if err != nil {
		return false, spec.Errorf(spec.Invalid, "%v", err)
	}

	unlock, err := h.lockDefinitions()
	if err != nil {
		return false, err
	}
	defer unlock()
	if err := h.mayChange(edit.Place); err != nil {
		return false, err
	}
	old, exists := h.config.made[edit.Place]
	decoded := h.config.root.At(edit.Place.Path()...)
	if exists && edit.Kind == api.Flows {
		old = decoded.Rewritten(h.config.options.shownValue) // so that a patch keeps secrets by the same rule as a replacement
	}
	switch {
	case exists && edit.OnlyNew:
		return false, spec.Errorf(spec.Exists, "the %s is already defined; change it instead", edit.Place)
	case !exists && edit.Merge && edit.Kind != api.Queues && edit.Kind != api.Topics:
		return false, spec.Errorf(spec.NotFound, "no %s is defined", edit.Place)
	case !exists && len(h.config.made) >= maxFragments:
		return false, spec.Errorf(spec.TooMany, "the API keeps at most %d definitions; one with a * pattern can stand for many", maxFragments)
	case edit.Merge:
		value = old.Patched(value)
	}
	if value, err = h.config.options.withSecretsOf(decoded, value); err != nil {
		return false, spec.Errorf(spec.Invalid, "%v", err)
	}
	made := maps.Clone(h.config.made)
	made[edit.Place] = value
	next, err := h.config.with(made)
	if err != nil {
		return false, spec.Errorf(spec.Invalid, "%s", faultText(err))
	}
	return !exists, h.change(next)
}

// hashPassword keeps a user's password out of the journal.
func hashPassword(user config.Section) (config.Section, error) {
	password := user.Key("password")
	if !password.Present() || user.Key("password_hash").Present() {
		return user, nil
	}
	if password.Written() == api.Hidden || strings.HasPrefix(password.Written(), "${") {
		return user, errors.New("password: give the password itself; only the configuration file may name an environment variable")
	}
	hash, err := access.HashPassword(password.Written())
	user = user.Without("password")
	user.Set(config.Scalar(hash), "password_hash")
	return user, err
}

// Undefine implements admin.Control.
func (h control) Undefine(p spec.Place, vacate func() error) (found bool, err error) {
	unlock, err := h.lockDefinitions()
	if err != nil {
		return false, err
	}
	defer unlock()
	if err := h.mayChange(p); err != nil {
		return false, err
	}
	made := maps.Clone(h.config.made)
	if _, found = made[p]; !found {
		return false, nil
	}
	maps.DeleteFunc(made, func(inner spec.Place, _ config.Section) bool { return p.Kind == api.VHosts && inner.VHost == p.Name })
	emptied := maps.Clone(made)
	delete(made, p)
	next, err := h.config.with(made)
	if err != nil {
		return true, spec.Errorf(spec.Conflict, "the %s is still needed; without it, %s", p, faultText(err))
	}
	if vacate != nil {
		// Its flows and its configured queues go first, or they would come back.
		empty, err := h.config.with(emptied)
		if err == nil {
			err = h.change(empty)
		}
		if err == nil {
			err = vacate()
		}
		if err != nil {
			return true, err
		}
	}
	return true, h.change(next)
}

// change puts into effect a configuration that differs only in its fragments.
func (h control) change(c *Config) error {
	if h.hasAdministrator(h.config) && !h.hasAdministrator(c) {
		return spec.Errorf(spec.Conflict, "that would leave the hub without an administrator who can log in; make another one first")
	}
	next, err := h.prepare(c, h.config.made)
	if err != nil {
		if broker.CodeOf(err) != broker.Unavailable {
			err = spec.Errorf(spec.Invalid, "%v", err)
		}
		return errors.Join(err, h.broker.Configure(h.brokerConfig(h.build)))
	}
	return h.apply(next)
}

// ReloadFile implements admin.Control.
func (h control) ReloadFile() error {
	h.mu.Lock()
	path, options := h.config.path, h.config.options
	h.mu.Unlock()
	if path == "" {
		return spec.Errorf(spec.Conflict, "the hub was started without a configuration file")
	}
	c, err := Load(path, options)
	if err == nil {
		err = h.reload(c)
	}
	if err != nil {
		return spec.Errorf(spec.Invalid, "the running configuration stays: %s", faultText(err))
	}
	return nil
}
