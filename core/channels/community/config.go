package community

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/sluicemq/sluice/core/refusal"
)

// Limits that no setting changes.
const (
	maxDescription = 1000
	maxFiled       = 32   // subjects of one member or channel
	maxAllies      = 1000 // members of one alliance
	maxInvited     = 1000 // open invitations of one channel
	maxMembers     = 30_000
	// MaxSettings is the size in bytes of a channel's settings, as JSON.
	MaxSettings = 256 << 10
)

// A Policy is what an administrator decides for all.
type Policy struct {
	Guest    string `yaml:"guest" json:"guest,omitempty" doc:"The user as whom outsiders may ask to register. By default nobody may."`
	World    string `yaml:"world" json:"world,omitempty" enum:"members,administrators" doc:"Who may post to the world channel. By default, members."`
	Settings string `yaml:"settings" json:"settings,omitempty" enum:"owners,administrators" doc:"Who may give a channel steps and encryption by request. By default, its owner."`
	Scripts  string `yaml:"scripts" json:"scripts,omitempty" enum:"owners,administrators" doc:"Who may give a channel steps with jq, XSLT or a template, which can exhaust the hub's memory. By default, administrators."`
	Limits   Limits `yaml:"limits" json:"limits,omitzero" doc:"Bounds on what requests can make."`
}

// Limits bound what requests can make. A zero field means its default.
type Limits struct {
	Members           int   `yaml:"members" json:"members,omitempty" doc:"Members and alliances together, up to 30000. The default is 10000."`
	Applicants        int   `yaml:"applicants" json:"applicants,omitempty" doc:"Registrations that wait for approval. The default is 100."`
	Channels          int   `yaml:"channels" json:"channels,omitempty" doc:"Channels. The default is 10000."`
	Subjects          int   `yaml:"subjects" json:"subjects,omitempty" doc:"Subjects. The default is 10000."`
	ChannelsEach      int   `yaml:"channels_each" json:"channels_each,omitempty" doc:"Channels that one member owns. The default is 20."`
	SubscriptionsEach int   `yaml:"subscriptions_each" json:"subscriptions_each,omitempty" doc:"Channels that one member is in, or has asked to join. The default is 200."`
	AlliancesEach     int   `yaml:"alliances_each" json:"alliances_each,omitempty" doc:"Alliances that one member supervises. The default is 5."`
	DedicatedEach     int   `yaml:"dedicated_each" json:"dedicated_each,omitempty" doc:"Dedicated pairs of mailboxes of one member. The default is 10."`
	SubjectsEach      int   `yaml:"subjects_each" json:"subjects_each,omitempty" doc:"Subjects that one member has added. The default is 100."`
	InboxMessages     int64 `yaml:"inbox_messages" json:"inbox_messages,omitempty" doc:"Messages that wait in one inbox. The default is 100000."`
	InboxBytes        int64 `yaml:"inbox_bytes" json:"inbox_bytes,omitempty" setting:"size" doc:"The same limit, on the size of their bodies. The default is 1GiB."`
	HistoryBytes      int64 `yaml:"history_bytes" json:"history_bytes,omitempty" setting:"size" doc:"The size of each audit trail, retained log or tracking record that an owner starts. The default is 1GiB."`
}

func (l Limits) orDefaults() Limits {
	return Limits{
		Members: cmp.Or(l.Members, 10_000), Applicants: cmp.Or(l.Applicants, 100), Channels: cmp.Or(l.Channels, 10_000),
		Subjects: cmp.Or(l.Subjects, 10_000), ChannelsEach: cmp.Or(l.ChannelsEach, 20), SubscriptionsEach: cmp.Or(l.SubscriptionsEach, 200),
		AlliancesEach: cmp.Or(l.AlliancesEach, 5), DedicatedEach: cmp.Or(l.DedicatedEach, 10), SubjectsEach: cmp.Or(l.SubjectsEach, 100),
		InboxMessages: cmp.Or(l.InboxMessages, 100_000), InboxBytes: cmp.Or(l.InboxBytes, 1<<30), HistoryBytes: cmp.Or(l.HistoryBytes, 1<<30),
	}
}

// Validate checks the policy's ranges.
func (p Policy) Validate() error {
	switch l := p.Limits; {
	case !slices.Contains([]string{"", "members", administrators}, p.World):
		return errors.New("world: must be members or administrators")
	case !slices.Contains([]string{"", "owners", administrators}, p.Settings):
		return errors.New("settings: must be owners or administrators")
	case !slices.Contains([]string{"", "owners", administrators}, p.Scripts):
		return errors.New("scripts: must be owners or administrators")
	case min(l.Members, l.Applicants, l.Channels, l.Subjects, l.ChannelsEach, l.SubscriptionsEach, l.AlliancesEach, l.DedicatedEach, l.SubjectsEach) < 0,
		min(l.InboxMessages, l.InboxBytes, l.HistoryBytes) < 0:
		return errors.New("limits: none may be negative")
	case l.Members > maxMembers:
		return fmt.Errorf("limits: members: must be at most %d, since a post to the world goes to them all at once", maxMembers)
	}
	return nil
}

const administrators = "administrators"

// A Listing is what the directories say of a member or a channel.
type Listing struct {
	Description string   `yaml:"description" json:"description,omitempty" doc:"What the directories say of it, in up to 1000 characters."`
	Subjects    []string `yaml:"subjects" json:"subjects,omitempty" doc:"Up to 32 subjects under which it is filed."`
	Hidden      bool     `yaml:"hidden" json:"hidden,omitempty" doc:"Keeps it out of the directories, except for those who belong to it."`
}

func (l Listing) check(exists func(subject string) bool) error {
	switch {
	case utf8.RuneCountInString(l.Description) > maxDescription:
		return refusal.New(refusal.Invalid, "description: may have %d characters", maxDescription)
	case len(l.Subjects) > maxFiled:
		return refusal.New(refusal.Invalid, "subjects: there may be %d", maxFiled)
	}
	for _, name := range l.Subjects {
		if !exists(name) {
			return refusal.New(refusal.Invalid, "subjects: there is no subject %.70q", name)
		}
	}
	return nil
}

// Config is what the configuration file names, and so owns.
type Config struct {
	Policy    `yaml:",inline"`
	Members   map[string]Listing        `yaml:"members" doc:"Users who are members, by name. They need no rights."`
	Alliances map[string]AllianceConfig `yaml:"alliances" doc:"Groups that appear to others as one member, by name."`
	Subjects  map[string]SubjectConfig  `yaml:"subjects" doc:"The tree of subjects, by name."`
	Channels  map[string]ChannelConfig  `yaml:"-"`
}

// AllianceConfig describes an alliance.
type AllianceConfig struct {
	Listing    `yaml:",inline"`
	Supervisor string   `yaml:"supervisor" setting:"required" doc:"The member who makes the alliance's requests."`
	Members    []string `yaml:"members" doc:"The others who share its mailboxes."`
}

// SubjectConfig describes a subject.
type SubjectConfig struct {
	Parent string `yaml:"parent" setting:"shorthand" doc:"The subject above it."`
}

// ChannelConfig describes a channel, but for the settings of its topic.
type ChannelConfig struct {
	Listing     `yaml:",inline"`
	Owner       string   `yaml:"-"`
	Open        bool     `yaml:"open" doc:"Lets any member join without being admitted."`
	Subscribers []string `yaml:"subscribers" doc:"Members who post and receive."`
	Readers     []string `yaml:"readers" doc:"Members who only receive."`
	Posters     []string `yaml:"posters" doc:"Members who only post."`
}

func (c ChannelConfig) seats() map[string]Access {
	seats := map[string]Access{}
	for access, names := range map[Access][]string{Both: c.Subscribers, Read: c.Readers, Post: c.Posters} {
		for _, name := range names {
			if seats[name] != "" && seats[name] != access {
				seats[name] = Both
			} else {
				seats[name] = access
			}
		}
	}
	seats[c.Owner] = Both
	return seats
}

// Check finds the names that are malformed or refer to nothing. Each error starts with its keys.
func (c *Config) Check(isUser func(string) bool) error {
	var faults []error
	add := func(kind, name string, errs ...error) {
		for _, err := range errs {
			if err != nil {
				faults = append(faults, fmt.Errorf("%s: %s: %w", kind, name, err))
			}
		}
	}
	isSubject := func(name string) bool { _, ok := c.Subjects[name]; return ok }
	members := func(key string, orAlliance bool, names ...string) error {
		for _, name := range names {
			_, member := c.Members[name]
			if _, alliance := c.Alliances[name]; !member && (!alliance || !orAlliance) {
				return fmt.Errorf("%s: there is no member %q; name it under community.members", key, name)
			}
		}
		return nil
	}
	if _, member := c.Members[c.Guest]; c.Guest != "" && (member || !isUser(c.Guest)) {
		faults = append(faults, fmt.Errorf("guest: %q must be a user who is not a member; define it under users, with no rights", c.Guest))
	}
	for name, listing := range c.Members {
		add("members", name, checkName("name", name), listing.check(isSubject))
		if !isUser(name) {
			add("members", name, errors.New("there is no such user; define it under users"))
		}
	}
	for name, a := range c.Alliances {
		add("alliances", name, checkName("name", name), a.check(isSubject), members("supervisor", false, a.Supervisor), members("members", false, a.Members...))
		if isUser(name) {
			add("alliances", name, errors.New("a user has this name"))
		}
		if len(a.Members) > maxAllies {
			add("alliances", name, fmt.Errorf("members: there may be %d", maxAllies))
		}
	}
	if len(c.Members)+len(c.Alliances) > maxMembers {
		faults = append(faults, fmt.Errorf("members: there may be %d, with the alliances", maxMembers))
	}
	for name, ch := range c.Channels {
		add("channels", name, checkName("name", name), ch.check(isSubject), members("owner", true, ch.Owner),
			members("subscribers", true, ch.Subscribers...), members("readers", true, ch.Readers...), members("posters", true, ch.Posters...))
		if name == World {
			add("channels", name, errors.New("the world channel is built in"))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Subjects)) {
		parent := c.Subjects[name].Parent
		add("subjects", name, checkSubjectName(name))
		if parent != "" && !isSubject(parent) {
			add("subjects", name, fmt.Errorf("there is no subject %q to be its parent", parent))
		}
		for n := 0; parent != "" && parent != name && n < len(c.Subjects); n++ {
			parent = c.Subjects[parent].Parent
		}
		if parent == name {
			add("subjects", name, errors.New("it is its own ancestor"))
		}
	}
	return errors.Join(faults...)
}

// Configure brings the state into line with the file, of which c is nil if it has no such section.
func (s *State) Configure(c *Config) {
	before, was := s.policy, s.on
	s.file = c
	s.choosePolicy()
	if s.on != was || s.policy != before {
		s.changes.All = true
	}
	if !s.on {
		return
	}
	c = cmp.Or(c, &Config{})
	s.dropUnnamed(c)
	for name, each := range c.Subjects {
		s.putSubject(&subject{Name: name, Parent: each.Parent, File: true})
	}
	for name, listing := range c.Members {
		s.takeOver(member{Name: name, Listing: listing, File: true})
	}
	for name, a := range c.Alliances {
		s.takeOver(member{Name: name, Listing: a.Listing, Supervisor: a.Supervisor, Allies: slices.Clone(a.Members), File: true})
	}
	for name, each := range c.Channels {
		ch := s.channels[name]
		if ch == nil || !ch.File {
			// Whoever made a channel of this name has no part in the file's.
			s.dropChannel(name, ch != nil)
			ch = &Channel{Name: name, since: s.env.Serial(), File: true}
		}
		ch.Listing, ch.Owner, ch.Open = each.Listing, each.Owner, each.Open
		s.putChannel(ch)
		named := each.seats()
		for who, st := range ch.seats {
			if st.File && named[who] == "" {
				s.dropSeat(st)
			}
		}
		for who, access := range named {
			s.putSeat(&seat{Channel: name, Member: who, Access: access, Standing: subscribed, File: true})
		}
	}
}

// dropUnnamed removes what the file named and names no more. Its messages stay.
func (s *State) dropUnnamed(c *Config) {
	for name, ch := range s.channels {
		if _, named := c.Channels[name]; ch.File && !named {
			s.dropChannel(name, false)
		}
	}
	for name, m := range s.members {
		_, isMember := c.Members[name]
		_, isAlliance := c.Alliances[name]
		if m.isAlliance() && isMember || !m.isAlliance() && isAlliance || m.File && !isMember && !isAlliance {
			s.dropMember(m, false)
		}
	}
	for name, each := range s.subjects {
		if _, named := c.Subjects[name]; each.File && !named {
			s.dropSubject(each)
		}
	}
}

func (s *State) takeOver(wanted member) {
	if old := s.members[wanted.Name]; old != nil {
		wanted.Dedicated = old.Dedicated
	}
	s.dropApplicant(wanted.Name)
	s.putMember(&wanted)
}
