package broker

import (
	"strings"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/route"
)

// retroactiveOffset returns where one of ActiveMQ's retroactive consumers begins, or nil if its topics retain nothing.
func (h *host) retroactiveOffset(sources []message.Destination) (*Offset, error) {
	keys := route.New[int](route.Topic)
	for i, d := range sources {
		if d.IsTopic() {
			_ = keys.Add(naming.BindingKey(d.Key), nil, i) // a topic router takes any key
		}
	}
	if d := sources[0]; len(sources) == 1 && d.IsTopic() && !strings.ContainsAny(naming.BindingKey(d.Key), "*#") {
		if q := h.archiveOf(Retain, d); q != nil && q.archive.active() {
			return &Offset{}, nil
		}
		return nil, nil
	}
	for k, q := range h.history.lines {
		if k.record == Retain && q.archive.active() && len(keys.Route(k.of.Key, nil, nil)) > 0 {
			return nil, refusal.New(refusal.Invalid, "a retroactive subscription to topics that retain messages names one of them, with no wildcard")
		}
	}
	return nil, nil
}
