package broker

import (
	"net/url"
	"slices"
	"strconv"

	"github.com/sluicemq/sluice/core/message"
)

// annotations are what the hub notes on a message for itself. No sender can set them and no
// consumer gets them, so a header that is copied from one message to the next never steers the hub.
type annotations struct {
	// passed names the chains that the message has come out of.
	passed []string
	// owesSender is set on a dead letter that has yet to pass the steps of its sender or flow.
	owesSender bool
	// flowID then says which flow that is, whatever it is called by now.
	flowID string
	// literal is set if the JMS headers for groups and schedules are ordinary ones.
	literal bool
	// died names the queues that have dead-lettered it since it was sent, moved or rejected.
	died []string
	// redirects has, in pairs, each destination whose steps have sent it on since it was sent or moved, and where to.
	redirects []string
	// keys are its routing keys, if it has several.
	keys []string
	// delayedBy is the exchange that routes it when its delay ends.
	delayedBy string
	// keep is set if it is then a dead letter that may not be dropped.
	keep bool
	// derived is what steps have set. While the message is sealed, this is in its label.
	derived derivation
}

// maxNoted bounds passed, died and redirects. The oldest are forgotten first.
const maxNoted = 64

func annotationsOf(m *message.Message) annotations {
	if m.Annotations == "" {
		return annotations{}
	}
	stored, _ := url.ParseQuery(m.Annotations) // what an imported file has garbled counts as not noted
	return annotations{
		passed: stored["passed"], owesSender: stored.Has("owes_sender"), flowID: stored.Get("flow"), literal: stored.Has("literal"),
		died: stored["died"], keys: stored["key"], delayedBy: stored.Get("delayed_by"), keep: stored.Has("keep"), redirects: stored["redirect"],
		derived: derivation{stored.Has("derived_all"), stored["derived_header"], stored["derived"]},
	}
}

// encode writes a URL's query. It runs for each message that passes steps, where url.Values would cost a tenth of the time.
func (n annotations) encode() string {
	stored := make([]byte, 0, 128)
	add := func(name string, values ...string) {
		for _, value := range values {
			stored = append(append(append(append(stored, '&'), name...), '='), url.QueryEscape(value)...)
		}
	}
	flag := func(name string, set bool) {
		if set {
			add(name, "1")
		}
	}
	if n.delayedBy != "" {
		add("delayed_by", n.delayedBy)
	}
	add("derived", n.derived.properties...)
	flag("derived_all", n.derived.all)
	add("derived_header", n.derived.headers...)
	add("died", n.died[max(len(n.died)-maxNoted, 0):]...)
	if n.owesSender && n.flowID != "" {
		add("flow", n.flowID)
	}
	flag("keep", n.keep)
	add("key", n.keys...)
	flag("literal", n.literal)
	flag("owes_sender", n.owesSender)
	add("passed", n.passed[max(len(n.passed)-maxNoted, 0):]...)
	add("redirect", n.redirects[max(len(n.redirects)-2*maxNoted, 0):]...)
	return string(stored[min(len(stored), 1):])
}

func annotate(m *message.Message, change func(*annotations)) {
	n := annotationsOf(m)
	change(&n)
	m.Annotations = n.encode()
}

// forgetRoute keeps only what is true of the message wherever it goes, which is what a move and an export carry.
func forgetRoute(m *message.Message) {
	if m.Annotations != "" {
		annotate(m, func(n *annotations) { n.died, n.redirects, n.keys, n.delayedBy, n.keep = nil, nil, nil, "", false })
	}
}

// redirectedTo returns where the steps of m's destination have sent it before, if they have.
func redirectedTo(m *message.Message) (to message.Destination, found bool) {
	for pair := range slices.Chunk(annotationsOf(m).redirects, 2) {
		if len(pair) == 2 && pair[0] == m.Destination.String() {
			to, err := message.ParseDestination(pair[1])
			return to, err == nil
		}
	}
	return to, false
}

func hasPassed(m *message.Message, chain string) bool {
	return slices.Contains(annotationsOf(m).passed, chain)
}

// annotatedKey, in upgradeTable, holds the last serial that was given out before this journal had annotations.
const annotatedKey = "annotations"

func (h *host) loadAnnotated() (err error) {
	stored, found := h.journal.Get(upgradeTable, annotatedKey)
	if !found {
		stored = strconv.FormatUint(h.journal.LastID(), 10)
		h.journal.Set(upgradeTable, annotatedKey, stored)
	}
	h.annotatedAfter, err = strconv.ParseUint(stored, 10, 64)
	return err
}

// inferPassed annotates a message of q that is older than annotations. It has passed
// the steps of where it was sent and of where it died, unless those stopped it. Nothing says
// which of its values they have set, so all count as derived.
func (h *host) inferPassed(q *line, m *message.Message) {
	if m.Serial > h.annotatedAfter || m.Annotations != "" {
		return
	}
	_, dead := m.Properties.Get(message.DeadReasonProperty)
	_, stopped := m.Properties.Get(deadStep)
	visited := []message.Destination{m.Destination, q.destination()}
	switch {
	case stopped:
		return
	case dead:
		visited = []message.Destination{diedAt(m)}
		deaths, _ := m.Properties.Get(xDeath)
		for _, death := range deaths.Array() {
			visited = append(visited, message.Queue(fieldText(death, "queue")))
		}
	}
	for _, d := range visited {
		if chain := h.chainAt(d); len(chain.links) > 0 && !hasPassed(m, chain.name) {
			annotate(m, func(n *annotations) { n.passed = append(n.passed, chain.name) })
		}
	}
	if m.Annotations != "" || len(h.chainOfSender(m)) > 0 {
		annotate(m, func(n *annotations) { n.derived.all = true })
	}
}
