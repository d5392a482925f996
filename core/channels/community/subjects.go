package community

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluicemq/sluice/core/refusal"
)

const maxSubjectName = 100

// A Branch is a subject in the tree. A list of them has each parent before its children.
type Branch struct {
	Name    string `json:"name"`
	Parent  string `json:"parent,omitempty"`
	Depth   int    `json:"depth"`
	Mutable bool   `json:"mutable" doc:"Whether the asker may move or remove it."`
}

// A subject is part of no destination's name, so it can be any words.
func checkSubjectName(name string) error {
	if name == "" || utf8.RuneCountInString(name) > maxSubjectName || strings.TrimSpace(name) != name ||
		strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) || r == ',' }) {
		return refusal.New(refusal.Invalid, "subject: a name has 1 to %d printable characters, no comma, and no space at either end", maxSubjectName)
	}
	return nil
}

// walk visits the subjects under one, or under none for all.
func (s *State) walk(from string, visit func(each *subject, depth int)) {
	children := map[string][]*subject{}
	for _, name := range slices.Sorted(maps.Keys(s.subjects)) {
		each := s.subjects[name]
		children[each.Parent] = append(children[each.Parent], each)
	}
	var descend func(string, int)
	descend = func(parent string, depth int) {
		for _, each := range children[parent] {
			visit(each, depth)
			descend(each.Name, depth+1)
		}
	}
	descend(from, 0)
}

// family returns a subject and its descendants.
func (s *State) family(name string) map[string]bool {
	names := map[string]bool{name: true}
	s.walk(name, func(each *subject, _ int) { names[each.Name] = true })
	return names
}

func (c call) tree() (effect, error) {
	return func(Prepared) Reply {
		all := []Branch{}
		c.walk("", func(each *subject, depth int) {
			all = append(all, Branch{each.Name, each.Parent, depth, !each.File && c.added(each)})
		})
		return Reply{Subjects: all}
	}, nil
}

func (c call) added(each *subject) bool { return c.asker.Admin || each.AddedBy == c.asker.User }

func (c call) needSubject(name string) error {
	if name != "" && c.subjects[name] == nil {
		return refusal.New(refusal.NotFound, "there is no subject %.100q", name)
	}
	return nil
}

func (c call) addSubject() (effect, error) {
	err := cmp.Or(checkSubjectName(c.Subject), c.needSubject(c.Parent), within(len(c.subjects), c.policy.Limits.Subjects, "subjects", "subjects"))
	added := &subject{Name: c.Subject, Parent: c.Parent}
	if !c.asker.Admin {
		added.AddedBy = c.asker.User
		err = cmp.Or(err, within(count(c.subjects, c.added), c.policy.Limits.SubjectsEach, "subjects from one member", "subjects_each"))
	}
	if namesake(c.subjects, c.Subject) {
		err = refusal.New(refusal.Locked, "subject: the name %q is taken", c.Subject)
	}
	return func(Prepared) Reply {
		c.putSubject(added)
		return Reply{Result: "added"}
	}, err
}

func (c call) ownSubject() error {
	switch each := c.subjects[c.Subject]; {
	case each == nil:
		return c.needSubject(c.Subject)
	case each.File:
		return fileOwns("subject", each.Name)
	case !c.added(each):
		return refusal.New(refusal.Forbidden, "only an administrator, or the member who added it, may change the subject %q", each.Name)
	}
	return nil
}

func (c call) moveSubject() (effect, error) {
	err := cmp.Or(c.ownSubject(), c.needSubject(c.Parent))
	if err == nil && c.family(c.Subject)[c.Parent] {
		err = refusal.New(refusal.Invalid, "parent: %q would be its own ancestor", c.Subject)
	}
	return func(Prepared) Reply {
		c.subjects[c.Subject].Parent = c.Parent
		c.putSubject(c.subjects[c.Subject])
		return Reply{Result: "moved"}
	}, err
}

func (c call) removeSubject() (effect, error) {
	return func(Prepared) Reply {
		c.dropSubject(c.subjects[c.Subject])
		return Reply{Result: "removed"}
	}, c.ownSubject()
}
