package access

import (
	"maps"

	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
)

// A pass is what membership gives a user. No pattern reaches those destinations.
type pass struct {
	passwordHash string
	rights       map[passRight]bool
}

type passRight struct {
	right Right
	on    message.Destination
}

// Issue gives users the rights of their membership, and makes or removes the accounts
// of those who exist only as members. With whole, the users that it leaves out have no
// pass. A new password makes a new user, so that the old one's logins end. It returns
// the names whose user has come, gone or been replaced.
func (d *Directory) Issue(passes map[string]community.Pass, whole bool) (changed []string) {
	d.replacing.Lock()
	defer d.replacing.Unlock()
	passes = maps.Clone(passes)
	if whole {
		for name := range d.passes {
			if _, kept := passes[name]; !kept {
				passes[name] = community.Pass{}
			}
		}
	}
	old := d.roster.Load()
	next := old
	for name, given := range passes {
		p := pass{given.PasswordHash, map[passRight]bool{}}
		for right, all := range map[Right][]message.Destination{Read: given.Read, Write: given.Write} {
			for _, on := range all {
				p.rights[passRight{right, on}] = true
			}
		}
		before := d.passes[name].passwordHash
		if d.passes[name] = p; len(p.rights) == 0 {
			delete(d.passes, name)
		}
		m := old.members[name]
		if m.user != nil && (!m.registered || before == p.passwordHash) {
			updated := *m.user.profile.Load()
			m.user.profile.Store(updated.with(p))
		} else if m.user != nil || p.passwordHash != "" {
			if changed = append(changed, name); next == old {
				next = &roster{members: map[string]member{}, anonymous: old.anonymous}
				maps.Copy(next.members, old.members)
			}
			if delete(next.members, name); p.passwordHash != "" {
				next.members[name] = d.register(name, p)
			}
		}
	}
	d.roster.Store(next)
	for _, name := range changed {
		if user := old.members[name].user; user != nil {
			user.profile.Store(gone)
		}
	}
	return changed
}

func (d *Directory) register(name string, p pass) member {
	account := Account{PasswordHash: p.passwordHash}
	m := member{user: &User{name: name}, secret: d.verifier.secretOf(account, nil), registered: true}
	m.user.profile.Store(newProfile(account, nil).with(p))
	return m
}

// keepRegistered adds to a roster the members' accounts that no user's name hides.
func (d *Directory) keepRegistered(old, next *roster) {
	for name, p := range d.passes {
		if _, hidden := next.members[name]; hidden || p.passwordHash == "" {
			continue
		}
		if next.members[name] = old.members[name]; !old.members[name].registered {
			next.members[name] = d.register(name, p)
		}
	}
}

func (p *profile) with(given pass) *profile {
	p.pass = given.rights
	return p
}
