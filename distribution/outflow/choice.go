package outflow

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/sluicemq/sluice/core/selector"
	"github.com/sluicemq/sluice/distribution"
)

// A Choice is one of the named connections that a property chooses among.
type Choice struct {
	Name string
	To   distribution.Config
}

// A route is where some of a flow's messages go. Each has lanes of its own, so
// one that is down holds back no other, and each keeps its own order.
type route struct {
	fars []*far
	// name and picks are set only in a flow with choices.
	name   string
	picks  *selector.Selector
	down   atomic.Bool
	streak streak
}

// routes returns one route, or one for each choice and one for the messages that
// choose none. Errors start with a key of the flow.
func (o *Options) routes(state distribution.State) ([]*route, error) {
	if len(o.Choices) == 0 {
		fars, err := o.fars(o.To, state)
		return []*route{{fars: fars}}, err
	}
	var routes []*route
	var tests, names []string
	property := `"` + strings.ReplaceAll(o.ChooseBy, `"`, `""`) + `"`
	for _, choice := range o.Choices {
		fars, err := o.fars(choice.To, state)
		if err != nil {
			return nil, err
		}
		routes, names = append(routes, &route{name: choice.Name, fars: fars}), append(names, choice.Name)
		tests = append(tests, property+" = '"+strings.ReplaceAll(choice.Name, "'", "''")+"'")
	}
	routes = append(routes, &route{fars: []*far{{Sink: nowhere{o.ChooseBy, strings.Join(names, ", ")}}}})
	tests = append(tests, property+" IS NULL OR NOT ("+strings.Join(tests, " OR ")+")")
	for i, test := range tests {
		// A topic's subscription has applied the flow's selector already.
		if own := o.Settings.Selector.String(); own != "" && o.From.IsQueue() {
			test = "(" + test + ") AND (" + own + ")"
		}
		var err error
		routes[i].picks, err = selector.Parse(test)
		if err != nil {
			return nil, fmt.Errorf("to: choose_by: %w", err)
		}
	}
	return routes, nil
}

func farsOf(routes []*route) (fars []*far) {
	for _, r := range routes {
		fars = append(fars, r.fars...)
	}
	return fars
}

// nowhere is the sink of the messages that choose no connection.
type nowhere struct{ property, names string }

func (n nowhere) Connect(context.Context) (distribution.Writer, error) { return n, nil }

func (n nowhere) Write(_ context.Context, d *distribution.Delivery) error {
	err := fmt.Errorf("the message has no property %s to choose among the flow's connections: %s", n.property, n.names)
	if value, ok := d.Message.Properties.Get(n.property); ok {
		err = fmt.Errorf("the property %s is %.80q, which is not one of the flow's connections: %s", n.property, value, n.names)
	}
	return distribution.Reject(distribution.Summarize(err, fmt.Sprintf("the property %s names none of the flow's connections", n.property)))
}

func (n nowhere) Preview(_ io.Writer, d *distribution.Delivery) error {
	return n.Write(context.Background(), d)
}

func (n nowhere) Close() error { return nil }

// markDown keeps a choice's outage in the status while the others succeed.
func (l *lane) markDown(err error) {
	if l.name != "" {
		l.down.Store(true)
		l.flow.SetAside(l.name, fmt.Sprintf("the messages for %s: %v", l.name, err))
	}
}

func (l *lane) markUp() {
	if l.down.Load() && l.down.Swap(false) {
		l.flow.KeepAside(func(name string) bool { return name != l.name })
	}
}
