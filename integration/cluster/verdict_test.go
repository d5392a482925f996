package cluster

import (
	"slices"
	"testing"
)

// A story is a short history of the queue q, which has one sender, on node a.
type story struct {
	*history
	sender   int
	producer *connection
}

func (s *story) unconfirmed(count int) []id { return s.sending(s.producer, s.sender, count, false) }

func (s *story) send(count int) []id {
	ids := s.unconfirmed(count)
	for _, m := range ids {
		s.confirmed(m)
	}
	return ids
}

func (s *story) consumer() *connection { return s.connecting("b", "q") }

const fresh, flagged = false, true

func (s *story) take(c *connection, redelivered bool, ids ...id) {
	for _, m := range ids {
		s.delivered(c, m, true, redelivered)
	}
	s.settled(c, ids, s.acknowledging(ids))
}

func TestVerdictOnAHistory(t *testing.T) {
	for name, test := range map[string]struct {
		want violationKind
		tell func(s *story)
	}{
		"all arrives": {"", func(s *story) { s.take(s.consumer(), fresh, s.send(3)...) }},
		"an unconfirmed message may arrive or not": {"", func(s *story) {
			s.take(s.consumer(), fresh, s.unconfirmed(2)[0])
		}},
		"an unconfirmed acknowledgement may hold or not": {"", func(s *story) {
			m, c := s.send(2), s.consumer()
			s.delivered(c, m[0], true, fresh)
			s.delivered(c, m[1], true, fresh)
			s.acknowledging(m)
			s.take(s.consumer(), flagged, m[1])
		}},
		"a message comes back from another consumer": {"", func(s *story) {
			m, c := s.send(2), s.consumer()
			c.shared = true
			s.take(c, fresh, m[1], m[0])
		}},
		"a frozen node passes on an unconfirmed message late": {"", func(s *story) {
			early := s.unconfirmed(1)[0]
			s.producer = s.connecting("b", "q")
			s.take(s.consumer(), fresh, s.send(1)[0], early)
		}},
		"a frozen node passes on a delivery late": {"", func(s *story) {
			m, old := s.send(1)[0], s.consumer()
			s.take(s.consumer(), flagged, m)
			s.delivered(old, m, true, fresh)
		}},
		"a confirm was on its way when the node was cut off": {"", func(s *story) {
			m := s.unconfirmed(1)[0]
			s.cutOff("a")
			s.confirmed(m)
			s.take(s.consumer(), fresh, m)
		}},
		"a node confirms once it has a majority again": {"", func(s *story) {
			s.cutOff("a")
			m := s.unconfirmed(1)[0]
			s.healing()
			s.confirmed(m)
			s.take(s.consumer(), fresh, m)
		}},
		"an unconfirmed transaction leaves nothing": {"", func(s *story) { s.sending(s.producer, s.sender, 3, true) }},

		"a confirmed message never arrives": {lost, func(s *story) {
			m := s.send(3)
			s.take(s.consumer(), fresh, m[0], m[2])
		}},
		"a delivered message goes without an acknowledgement": {lost, func(s *story) {
			s.delivered(s.consumer(), s.unconfirmed(1)[0], true, fresh)
		}},
		"a message was never sent": {invented, func(s *story) { s.delivered(s.consumer(), id{s.sender, 0}, true, fresh) }},
		"a sender does not exist":  {invented, func(s *story) { s.delivered(s.consumer(), id{7, 0}, true, fresh) }},
		"a body is damaged":        {invented, func(s *story) { s.delivered(s.consumer(), s.unconfirmed(1)[0], false, fresh) }},
		"a message is in another queue": {invented, func(s *story) {
			s.delivered(s.connecting("b", "other"), s.unconfirmed(1)[0], true, fresh)
		}},
		"a confirmed message is overtaken": {reordered, func(s *story) {
			early := s.send(1)[0]
			s.producer = s.connecting("b", "q")
			s.take(s.consumer(), fresh, s.send(1)[0], early)
		}},
		"one connection's messages change places": {reordered, func(s *story) {
			m := s.unconfirmed(2)
			s.take(s.consumer(), fresh, m[1], m[0])
		}},
		"a backlog is recovered out of order": {reordered, func(s *story) {
			m := s.send(2)
			s.take(s.consumer(), flagged, m[1], m[0])
		}},
		"a repeat is not flagged": {repeated, func(s *story) {
			m := s.send(1)[0]
			s.delivered(s.consumer(), m, true, fresh)
			s.take(s.consumer(), fresh, m)
		}},
		"a backlog holds a message twice": {repeated, func(s *story) {
			m := s.send(1)[0]
			s.take(s.consumer(), flagged, m, m)
		}},
		"an acknowledged message comes back": {resurrected, func(s *story) {
			m := s.send(1)[0]
			s.take(s.consumer(), fresh, m)
			s.take(s.consumer(), flagged, m)
		}},
		"an acknowledged message comes back on the same connection": {resurrected, func(s *story) {
			m, c := s.send(1)[0], s.consumer()
			s.take(c, fresh, m)
			s.take(c, flagged, m)
		}},
		"two leaders confirm one acknowledgement each": {resurrected, func(s *story) {
			m, one, other := s.send(1)[0], s.consumer(), s.consumer()
			s.take(one, fresh, m)
			s.take(other, flagged, m)
		}},
		"half a transaction arrives": {torn, func(s *story) {
			s.take(s.consumer(), fresh, s.sending(s.producer, s.sender, 2, true)[1])
		}},
		"a minority confirms a message": {minority, func(s *story) {
			s.cutOff("a")
			s.take(s.consumer(), fresh, s.send(1)...)
		}},
		"a minority confirms an acknowledgement": {minority, func(s *story) {
			s.cutOff("b")
			s.take(s.consumer(), fresh, s.send(1)...)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHistory()
			test.tell(&story{h, h.newSender("q"), h.connecting("a", "q")})
			h.drained("q")
			found, _ := h.verdict()
			var got, want []violationKind
			for _, v := range found {
				got = append(got, v.kind)
			}
			if test.want != "" {
				want = append(want, test.want)
			}
			if !slices.Equal(got, want) {
				t.Errorf("the verdict is %v, want %v", found, want)
			}
		})
	}
}
