package manage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/config"
	"github.com/sluicemq/sluice/gateway/internal/catalog"
	"github.com/sluicemq/sluice/gateway/internal/spec"
)

// An Editor collects changes to users, virtual hosts, policies, limits, parameters, shovels, queues, exchanges and bindings,
// which take effect together. Each method checks the caller's rights, and sees the changes so far.
// To ask for what is there already is no change, even if the configuration file owns it.
type Editor struct {
	operator *Operator
	draft    *catalog.Draft
	// builtInGuest says that guest has no definition yet.
	builtInGuest bool

	users   map[string]*editedUser
	hosts   map[string]*editedHost
	batches map[string]*declare.Batch
}

// Edit has fill say what to change, and then changes all of it or nothing. fill may be called again, and has to be quick.
//
// Definitions and the queues of each virtual host are in different journals. All are checked before the first is written, so
// only a failure of the hub, or a conflicting change at the same moment, leaves a part. The same call then adds the rest.
func (o *Operator) Edit(ctx context.Context, fill func(*Editor) error) error {
	if err := o.needPolicymaker(); err != nil {
		return err
	}
	var done []change
	defer func() { o.recordEdits(done) }()
	revise := func(do func(*catalog.Draft) error) error {
		var made []change
		err := o.hub.Control.Revise(func(draft *catalog.Draft) error {
			err := do(draft)
			made = changesOf(draft)
			return err
		})
		if err == nil {
			done = append(done, made...)
		}
		return err
	}

	var p plan
	if err := revise(o.filling(fill, p.holdBack)); err != nil || len(p.batches) == 0 {
		return err
	}
	if err := o.checkBatches(ctx, p.batches); err != nil {
		return err
	}
	if p.hasOthers {
		if err := revise(o.filling(fill, p.holdBackFlows)); err != nil {
			return err
		}
	}
	// From here on no right is checked, since the caller's own account may have changed. Nor does a client that hangs up leave a part.
	for _, b := range p.batches {
		if _, err := o.askForBatch(context.WithoutCancel(ctx), declareBatch, b); err != nil {
			return errorf(CodeOf(err), "only a part is in effect, since the virtual host %q has failed to take its own; ask again for the rest: %v", b.VHost, err)
		}
		done = append(done, change{"declare", b.VHost, "definitions", fmt.Sprintf("%d queues, exchanges and bindings", b.Batch.Len())})
	}
	if len(p.flows) == 0 {
		return nil
	}
	return revise(p.putFlows)
}

// filling returns what fills a draft through an editor, and then calls finish.
func (o *Operator) filling(fill, finish func(*Editor) error) func(*catalog.Draft) error {
	return func(draft *catalog.Draft) error {
		e := &Editor{
			operator: o, draft: draft, builtInGuest: o.manager.hub.Load().Guest,
			users: map[string]*editedUser{}, hosts: map[string]*editedHost{}, batches: map[string]*declare.Batch{},
		}
		if err := fill(e); err != nil {
			return err
		}
		if err := e.flush(); err != nil {
			return err
		}
		return finish(e)
	}
}

// A plan is an edit that has to be made in stages, because it declares. Flows come
// last, or they would make the queues that they name without their arguments.
type plan struct {
	batches   []hostBatch
	flows     map[spec.Place]config.Section
	hasOthers bool
}

// holdBack fills the plan and empties the draft, unless the editor declares nothing.
func (p *plan) holdBack(e *Editor) (err error) {
	for _, vhost := range slices.Sorted(maps.Keys(e.batches)) {
		host := e.host(vhost)
		planned := declare.Planned{DefaultQueueType: host.QueueType, MaxQueues: host.Limits.MaxQueues}
		p.batches = append(p.batches, hostBatch{VHost: vhost, Batch: e.batches[vhost], Planned: planned, isNew: !e.draft.Set.HasVHost(vhost)})
	}
	if len(p.batches) == 0 {
		return nil
	}
	if slices.ContainsFunc(e.draft.Places(), isFlow) {
		err = e.draft.Check() // without flows, the first write is itself the check
	}
	p.flows = e.draft.Take(isFlow)
	p.hasOthers = len(e.draft.Take(func(spec.Place) bool { return true })) > 0
	return err
}

func isFlow(p spec.Place) bool { return p.Kind == spec.Flows }

func (p *plan) holdBackFlows(e *Editor) error {
	p.flows = e.draft.Take(isFlow)
	return nil
}

func (p *plan) putFlows(draft *catalog.Draft) error {
	for place, settings := range p.flows {
		if err := draft.Put(place, settings); err != nil {
			return err
		}
	}
	return nil
}

// flush turns the edited virtual hosts and users into definitions.
func (e *Editor) flush() error {
	for name, host := range e.hosts {
		if err := e.flushHost(name, host); err != nil {
			return err
		}
	}
	e.keepGuest()
	for name, user := range e.users {
		if err := e.flushUser(name, user); err != nil {
			return err
		}
	}
	return nil
}

// put gives a place the settings that a value has in JSON.
func put[T any](e *Editor, p spec.Place, value T) error {
	settings, err := catalog.SettingsOf(value)
	if err != nil {
		return errorf(Invalid, "the %s: %v", p, err)
	}
	return e.putSettings(p, settings)
}

func (e *Editor) putSettings(p spec.Place, settings config.Section) error {
	if err := checkEdit(catalog.Edit{Place: p, Settings: settings.JSON()}); err != nil {
		return errorf(CodeOf(err), "the %.300s: %v", p, err)
	}
	return e.draft.Put(p, settings)
}

// remove fails with NotFound if there is no such definition.
func (e *Editor) remove(p spec.Place) error {
	if e.draft.Set.Find(p) == nil {
		return errorf(NotFound, "there is no %s", p)
	}
	return e.draft.Put(p, config.Section{})
}

func checkName(p spec.Place) error {
	if p.Name == "" || len(p.Name) > message.MaxNameLength {
		return errorf(Invalid, "the name of the %.60s must have 1 to %d bytes", p, message.MaxNameLength)
	}
	return nil
}

// Declare adds queues, exchanges and bindings. Those that exist stay as they are.
func (e *Editor) Declare(vhost string, b *declare.Batch) error {
	if err := cmp.Or(e.operator.needAdmin(), e.needVHost(vhost)); err != nil {
		return err
	}
	e.declare(vhost, b)
	return nil
}

func (e *Editor) declare(vhost string, b *declare.Batch) {
	if b.Len() == 0 {
		return
	}
	if e.batches[vhost] == nil {
		e.batches[vhost] = &declare.Batch{}
	}
	all := e.batches[vhost]
	all.Queues, all.Exchanges, all.Bindings = append(all.Queues, b.Queues...), append(all.Exchanges, b.Exchanges...), append(all.Bindings, b.Bindings...)
}

// A change is a line for the log of changes.
type change struct{ action, vhost, target, detail string }

func changesOf(draft *catalog.Draft) (all []change) {
	for _, p := range draft.Places() {
		action := "change"
		if draft.Removes(p) {
			action = "delete"
		} else if draft.Set.Find(p) == nil {
			action = "create"
		}
		all = append(all, change{action: action, vhost: p.VHost, target: targetOf(p)})
	}
	return all
}

// recordEdits makes one record for many changes, which would otherwise push all others out. The log names each.
func (o *Operator) recordEdits(done []change) {
	const most = 4
	if len(done) <= most {
		for _, c := range done {
			o.recordChange(c.action, c.vhost, c.target, c.detail)
		}
		return
	}
	for _, c := range done {
		o.manager.log.Info("definition applied", "action", c.action, "vhost", c.vhost, "target", c.target, "user", o.User.Name())
	}
	o.recordChange("apply", "", "definitions", fmt.Sprintf("%d changes", len(done)))
}

func (o *Operator) needPolicymaker() error {
	if !o.User.Policymaker() {
		return errorf(Forbidden, "user %q is neither administrator nor policymaker", o.User.Name())
	}
	return nil
}

// mayEnter reports whether the caller is an administrator, or has rights in a virtual host.
func (o *Operator) mayEnter(vhost string) bool { return o.User.Admin() || o.User.CanEnter(vhost) }

func (o *Operator) needToEnter(vhost string) error {
	if !o.mayEnter(vhost) {
		return errorf(Forbidden, "user %q has no rights in the virtual host %q", o.User.Name(), vhost)
	}
	return nil
}
