package catalog

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/gateway/config"
	"github.com/sluicemq/sluice/gateway/internal/spec"
)

// A Draft is edits in the making, for a caller whose edits depend on what is defined.
type Draft struct {
	// Set is what is in effect, without the edits.
	Set *spec.Set

	catalog *Catalog
	edits   map[spec.Place]config.Section // absent for a removal
}

// Revise has do fill a draft, and then carries out all of its edits or none. No other change comes
// in between, so do must be quick. Like Put, it returns once the edits are on disk and in effect.
func (c *Catalog) Revise(do func(*Draft) error) error {
	return c.whenCurrent(func() error {
		d := &Draft{Set: c.Runtime.Active(), catalog: c, edits: map[spec.Place]config.Section{}}
		if err := do(d); err != nil || len(d.edits) == 0 {
			return err
		}
		return c.change(d.edits)
	})
}

// HasVHost reports whether there will be a virtual host of that name.
func (d *Draft) HasVHost(name string) bool { return willHaveVHost(d.Set, d.edits, name) }

// Stored returns a copy of the settings that were given at run time, or an absent section.
func (d *Draft) Stored(p spec.Place) (config.Section, error) {
	return parseStored(p, d.catalog.stored.definitions[p])
}

// Put makes or replaces a definition, or with an absent section removes it.
func (d *Draft) Put(p spec.Place, settings config.Section) error {
	if err := d.catalog.checkEditable(p, d.edits); err != nil {
		return err
	}
	d.edits[p] = settings
	if stored := d.catalog.stored.definitions[p]; settings.Present() && stored == string(settings.JSON()) || !settings.Present() && stored == "" {
		delete(d.edits, p)
	}
	return nil
}

// Places returns those that the edits change, in order.
func (d *Draft) Places() []spec.Place {
	return slices.SortedFunc(maps.Keys(d.edits), spec.Place.Compare)
}

// Removes reports whether the edit of a place is a removal.
func (d *Draft) Removes(p spec.Place) bool { return !d.edits[p].Present() }

// Check returns why the edits would be refused.
func (d *Draft) Check() error {
	_, _, err := d.catalog.check(d.edits)
	return err
}

// Take removes the edits of the places that match from the draft, and returns them.
func (d *Draft) Take(match func(spec.Place) bool) map[spec.Place]config.Section {
	taken := map[spec.Place]config.Section{}
	for p, settings := range d.edits {
		if match(p) {
			taken[p] = settings
			delete(d.edits, p)
		}
	}
	return taken
}

// SettingsOf returns a value as settings in which no text is taken for a variable. It goes
// by way of JSON, whose quotes keep text from being read as a number.
func SettingsOf[T any](value T) (config.Section, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return config.Section{}, err
	}
	section, err := config.ParseValue(text)
	if err != nil {
		return section, err
	}
	return section.Rewritten(func(v config.Value) string { return config.Escape(v.Text) }), nil
}
