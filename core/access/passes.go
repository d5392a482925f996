package access

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/sluicemq/sluice/core/message"
)

// A Pass is what membership gives a user.
type Pass struct {
	// PasswordHash is set if the user exists only as a member.
	PasswordHash string
	Read, Write  []message.Destination
}

// A pass is a Pass in the form in which rights are looked up. No pattern reaches those destinations.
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
func (d *Directory) Issue(passes map[string]Pass, whole bool) (changed []string) {
	d.replacing.Lock()
	defer d.replacing.Unlock()
	d.issues++
	return d.issue(maps.Clone(passes), whole)
}

func (d *Directory) issue(passes map[string]Pass, whole bool) (changed []string) {
	if whole {
		for name := range d.passes {
			if _, kept := passes[name]; !kept {
				passes[name] = Pass{}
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
		if d.passes[name] = p; len(p.rights) == 0 && p.passwordHash == "" {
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

// Registration returns the password hash of a user who exists only as a member, and else nothing.
func (u *User) Registration() string { return u.registration }

// A Registrar returns the Registration of a name from the node that keeps the members, unless that is here.
type Registrar func(ctx context.Context, name string) (passwordHash string, here bool, err error)

// Consult is for a node of a cluster. Call it before the first login.
func (d *Directory) Consult(registrar Registrar) { d.registrar = registrar }

// Screen has each login put off for which check gives a reason. Call it before the first.
func (d *Directory) Screen(check func(name string) error) { d.screen = check }

// screened returns ErrUndecided if what the directory has under a name cannot be relied on.
func (d *Directory) screened(name string) error {
	if d.screen == nil {
		return nil
	}
	if err := d.screen(name); err != nil {
		return fmt.Errorf("%w: %w", ErrUndecided, err)
	}
	return nil
}

// Refresh brings what the directory has under a name up to date, if only the registrar can know it.
func (d *Directory) Refresh(ctx context.Context, name string) error {
	if err := d.screened(name); err != nil {
		return err
	}
	if m := d.member(name); d.registrar == nil || m.user != nil && !m.registered {
		return nil
	}
	d.replacing.Lock()
	before := d.issues
	d.replacing.Unlock()
	hash, here, err := d.registrar(ctx, name)
	if err != nil {
		return ErrThrottled // which tells the client to try again
	}
	d.replacing.Lock()
	defer d.replacing.Unlock()
	// If passes were issued meanwhile, this node has taken the members over and knows best.
	if !here && d.issues == before && d.passes[name].passwordHash != hash {
		d.issue(map[string]Pass{strings.Clone(name): {PasswordHash: hash}}, false)
	}
	return nil
}

func (d *Directory) register(name string, p pass) member {
	account := Account{PasswordHash: p.passwordHash}
	m := member{user: &User{name: name, registration: p.passwordHash}, secret: d.verifier.secretOf(account, nil), registered: true}
	m.user.profile.Store(newProfile(name, account, nil).with(p))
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
