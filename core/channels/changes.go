package channels

import (
	"encoding/json"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/channels/community"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/refusal"
)

// apply stores and acts on the community's changes, as one group. The work is in
// proportion to those who are concerned. asker is nil for the configuration.
func (n *namespace) apply(changes community.Changes, asker *broker.Conn) {
	j := n.host.Journal()
	j.Begin()
	defer j.End()
	for key, text := range changes.Records {
		if text == "" {
			records.Unset(j, key)
		} else {
			records.Set(j, key, text)
		}
		n.host.NoteDefinition()
	}
	if changes.All {
		for name := range n.state.Members() {
			changes.Members[name] = true
		}
		for name := range n.state.Channels() {
			changes.Channels[name] = true
		}
	}
	for _, gone := range changes.Gone {
		n.removeQueuesOf(gone, asker)
	}
	for _, box := range changes.Released {
		n.host.DeleteQueue(box.Inbox)
		n.host.DeleteQueue(box.Outbox)
	}
	for _, name := range changes.Forgotten {
		n.host.ForgetTopic(community.Topic(name))
	}
	for name := range changes.Channels {
		n.reopenSettings(name)
	}
	passes := map[string]access.Pass{}
	for name := range changes.Members {
		n.makeMailboxes(name)
		passes[name] = n.state.PassOf(name)
	}
	if len(passes) > 0 || changes.All {
		n.host.Users().Issue(passes, changes.All)
		n.recheckMembers(changes.Members, asker)
	}
	for _, notice := range changes.Notices {
		n.notify(notice)
	}
}

func (n *namespace) makeMailboxes(member string) {
	for _, box := range n.state.Mailboxes(member) {
		n.host.EnsureQueue(box.Inbox)
		n.host.EnsureQueue(box.Outbox)
	}
}

// QueueDeleted implements broker.Namespace: a mailbox comes back empty.
func (n *namespace) QueueDeleted(name string) {
	if member, _, ok := community.HolderOf(name); ok {
		n.makeMailboxes(member)
	}
}

func (n *namespace) mailboxesOf(member string) (found []*broker.Queue) {
	for q := range n.host.Queues() {
		if holder, _, ok := community.HolderOf(q.Name); ok && holder == member {
			found = append(found, q)
		}
	}
	return found
}

// removeQueuesOf deletes what a member leaves behind, so that nobody inherits it with the name.
// Mailboxes that must be kept for their messages keep the name from being taken.
func (n *namespace) removeQueuesOf(gone community.Departure, asker *broker.Conn) {
	for _, q := range n.mailboxesOf(gone.Name) {
		if count, _ := q.Total(); gone.Erase || count == 0 {
			n.host.DeleteQueue(q.Name)
		}
	}
	for q := range n.host.Queues() {
		if gone.Erase && q.User == gone.Name && (gone.Account || naming.IsChannelName(q.Source)) && (asker == nil || q.ExclusiveTo != asker.ID()) {
			n.host.DeleteQueue(q.Name)
		}
	}
}

// replyGrace is how long a member who has just ended its own login may stay for the reply.
const replyGrace = 5 * time.Second

// recheckMembers applies a change of rights to the connections of those members.
func (n *namespace) recheckMembers(members map[string]bool, asker *broker.Conn) {
	for c := range n.host.Connections() {
		user := c.Options().User
		if !members[user.Name()] {
			continue
		}
		if cause := refusal.New(refusal.Forbidden, "the membership or the password of %q has ended", user.Name()); user.Deleted() && c != asker {
			n.host.Disconnect(c, cause, 0)
		} else if user.Deleted() {
			n.host.Disconnect(c, cause, replyGrace)
		}
		n.host.RecheckConsumers(c)
	}
}

// notify puts a notice in a member's inbox unless that is half full, since any member can cause notices for another.
func (n *namespace) notify(notice community.Notice) {
	q := n.host.Queue(community.Inbox(notice.To))
	if q == nil {
		return
	}
	if count, bytes := q.Queued(); q.HasRoom(int64(count)+1, bytes) {
		body, _ := json.Marshal(notice)                             // strings cannot fail
		_ = n.tell(q, &message.Message{Type: "notice", Body: body}) // a lost notice is no loss: a status request says the same
	}
}

// tell puts a JSON message of the hub's own on a queue.
func (n *namespace) tell(q *broker.Queue, m *message.Message) error {
	m.Sender, m.UserID, m.ContentType, m.BodyKind = naming.Administration, naming.Administration, "application/json", message.TextBody
	return n.host.Send(q, m)
}
