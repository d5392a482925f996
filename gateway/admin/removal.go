package admin

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/internal/catalog"
	"github.com/sluicemq/sluice/gateway/internal/spec"
	"github.com/sluicemq/sluice/internal/api"
)

// Removal is embedded in the input of the routes that delete.
type Removal struct {
	IfEmpty      bool `query:"if_empty" doc:"Refuses if messages would be lost."`
	KeepMessages bool `query:"keep_messages" doc:"Removes only a queue's settings, and leaves the queue."`
}

// remove deletes a definition and the thing itself, which a client may have made without one.
func (s *Server) remove(c *call, p spec.Place, how Removal) (_ *answer[api.Removed], err error) {
	var removed api.Removed
	var found bool
	switch {
	case p.Kind == api.VHosts:
		found, removed.Messages, err = c.removeVHost(p, how)
	case p.Kind == api.Queues && !how.KeepMessages:
		found, removed.Messages, err = c.removeQueue(p, how)
	case p.Kind == api.Exchanges:
		found, err = c.removeExchange(p)
	default:
		found, err = c.hub.Control.Undefine(p, nil)
	}
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, Refuse(http.StatusNotFound, "there is no %s to delete", p)
	}
	detail := ""
	if removed.Messages > 0 {
		detail = fmt.Sprintf("with %d messages", removed.Messages)
	}
	s.record(c, "delete", p.VHost, targetOf(p), detail)
	return &answer[api.Removed]{removed}, nil
}

func (how Removal) allows(what string, messages int) error {
	if (how.IfEmpty || how.KeepMessages) && messages > 0 {
		return Refuse(http.StatusConflict, "%s still holds %d messages", what, messages)
	}
	return nil
}

func (c *call) removeQueue(p spec.Place, how Removal) (found bool, messages int, err error) {
	host, err := c.host(p.VHost)
	if err != nil {
		return false, 0, err
	}
	d := message.Queue(p.Name)
	queue, live := find(host, d)
	if messages = countsOf(queue).Messages; queue.InTransaction > 0 {
		return false, 0, Refuse(http.StatusConflict, "a prepared transaction has messages of %s; commit it or roll it back first", d)
	}
	if err := how.allows(d.String(), messages); err != nil {
		return false, 0, err
	}
	defined := c.hub.Definitions.Find(p)
	if defined == nil || defined.Owner != api.ByFile {
		bindings, err := c.bindings(p.VHost)
		if err != nil {
			return false, 0, err
		}
		if i := slices.IndexFunc(bindings, func(b api.Binding) bool { return b.Configured && b.To == d.String() }); i >= 0 {
			return false, 0, Refuse(http.StatusConflict, "the settings of exchange %q bind %s; remove that binding first", bindings[i].Exchange, d)
		}
	}
	if found, err = c.hub.Control.Undefine(p, nil); err != nil || !live {
		return found, 0, err
	}
	// The settings had to go first, or they would make the queue again.
	err = c.durably(p.VHost, func(session *broker.Session) error {
		_, err := session.DeleteQueue(p.Name, false, how.IfEmpty)
		return err
	})
	if err != nil && found && defined != nil {
		if _, lost := c.hub.Control.Define(catalog.Edit{Place: p, Settings: defined.Settings, OnlyNew: true}); lost != nil {
			err = fmt.Errorf("%w; the queue has lost its settings: %w", err, lost)
		}
	}
	return true, messages, err
}

func (c *call) removeExchange(p spec.Place) (found bool, err error) {
	exchanges, err := c.hub.Broker.Exchanges(p.VHost)
	if err != nil {
		return false, err
	}
	i := slices.IndexFunc(exchanges, func(x broker.ExchangeStatus) bool { return x.Name == p.Name })
	found, err = c.hub.Control.Undefine(p, nil)
	if err != nil || i < 0 || found && exchanges[i].BuiltIn {
		return found, err
	}
	return true, c.durably(p.VHost, func(session *broker.Session) error { return session.DeleteExchange(p.Name, false) })
}

// removeVHost empties the journal too, which would otherwise bring all back with
// the next virtual host of that name.
func (c *call) removeVHost(p spec.Place, how Removal) (found bool, messages int, err error) {
	host, err := c.host(p.Name)
	if err != nil {
		return false, 0, err
	}
	counts := sumOf(host)
	if counts.InTransaction > 0 {
		return false, 0, Refuse(http.StatusConflict, "the %s has prepared transactions; commit them or roll them back first", p)
	}
	if err := how.allows("the "+p.String(), counts.Messages); err != nil {
		return false, 0, err
	}
	found, err = c.hub.Control.Undefine(p, func() error {
		for _, conn := range c.hub.Broker.Connections() {
			if conn.Host == p.Name {
				c.hub.Broker.Disconnect(conn.ID, "the virtual host has been deleted")
			}
		}
		return c.durablyAs(c.unbound(), p.Name, func(session *broker.Session) error { return c.vacate(session, p.Name) })
	})
	return found, counts.Messages, err
}

func (c *call) vacate(session *broker.Session, vhost string) error {
	// Deleting a queue can make dead letters, and with them a queue.
	for range 2 {
		host, err := c.host(vhost)
		if err != nil {
			return err
		}
		for _, d := range host.Destinations {
			if d.Destination.IsQueue() {
				if _, err := session.DeleteQueue(d.Destination.Key, false, false); err != nil {
					return err
				}
			}
		}
	}
	if err := discardRecords(session); err != nil {
		return err
	}
	exchanges, err := c.hub.Broker.Exchanges(vhost)
	for _, x := range exchanges {
		if !x.BuiltIn && err == nil {
			err = session.DeleteExchange(x.Name, false)
		}
	}
	if err != nil {
		return err
	}
	return session.Resume(message.Destination{}, broker.Production|broker.Insertion|broker.Consumption)
}
