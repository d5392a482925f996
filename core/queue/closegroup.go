package queue

// CloseGroup takes an entry's group from its cursor, so that any may have the group's next
// message, even while the earlier ones are in flight.
func (q *Queue) CloseGroup(e *Entry) {
	if q.Owner(e) == nil {
		return
	}
	g := q.groups[e.Group]
	g.owner.groups--
	g.owner, g.passedOver = nil, false
	if g.ready.ID != 0 {
		q.offer(q.lane(g.ready.Priority), g.ready.ID, nil)
	}
}
