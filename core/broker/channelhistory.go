package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/community"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/refusal"
	"github.com/sluicemq/sluice/core/selector"
)

// The bounds of the messages in one answer.
const (
	defaultPosts, maxPosts = 100, 1000
	maxPostBytes           = 4 << 20
)

// An Answer is the reply to a request, with what it has asked of a channel's history.
type Answer struct {
	community.Reply
	Records  []ChannelRecord `json:"records,omitzero"`
	Messages []Post          `json:"messages,omitzero"`
	Journeys []Journey       `json:"journeys,omitzero"`
	Pulled   *int            `json:"pulled,omitempty"`
}

// A ChannelRecord describes one kind of a channel's history.
type ChannelRecord struct {
	Record   Record `json:"record"`
	State    string `json:"state"`
	Pull     bool   `json:"pull,omitempty"`
	For      string `json:"for,omitempty"`
	MaxBytes int64  `json:"max_bytes,omitempty"`
	Entries  int    `json:"entries"`
	Bytes    int64  `json:"bytes"`
}

// A Post is a message from a channel's history.
type Post struct {
	Position    uint64          `json:"position,string"`
	Time        time.Time       `json:"time"`
	Sender      string          `json:"sender"`
	MessageID   string          `json:"message_id,omitempty"`
	ContentType string          `json:"content_type,omitempty"`
	Properties  json.RawMessage `json:"properties,omitempty"`
	Size        int             `json:"size"`
	// A body is in Base64 if it is not UTF-8, and in neither if it is too large for an answer.
	Body   string `json:"body,omitempty"`
	Base64 []byte `json:"body_base64,omitempty"`
}

// consultHistory does the rest of a request that is about history.
func (s *Session) consultHistory(ctx context.Context, r community.Request, reply community.Reply) (a Answer, err error) {
	a.Reply = reply
	topic, record := community.Topic(r.Channel), Record(r.Request)
	switch {
	case r.Request == "pull":
		a.Pulled = new(int)
		*a.Pulled, err = s.Pull(message.Queue(reply.Inbox), topic, r.Limit)
	case record != Audit && record != Track && record != Retain:
	case r.Keep != nil && r.Action != "start":
		err = refusal.New(refusal.Invalid, "keep: goes with the action start")
	case r.Limit < 0 || r.Limit > maxPosts:
		err = refusal.New(refusal.Invalid, "limit: must be from 1 to %d", maxPosts)
	case cmp.Or(r.Action, "query") != "query":
		a.Records, err = s.changeRecord(r)
	case record == Track:
		a.Journeys, err = s.Journeys(ctx, JourneyQuery{ID: r.ID, Of: topic, Limit: r.Limit})
		a.Journeys = append([]Journey{}, a.Journeys...)
	default:
		a.Messages, a.Next, err = s.posts(ctx, r)
	}
	return a, err
}

func (s *Session) changeRecord(r community.Request) (records []ChannelRecord, err error) {
	change := HistoryChange{Of: community.Topic(r.Channel), Record: Record(r.Request), Action: r.Action}
	if clerk := s.conn.host.broker.options.Clerk; r.Keep != nil && clerk != nil {
		if change.Keep, err = clerk.Keep(r.Keep); err != nil {
			return nil, refusal.New(refusal.Invalid, "keep: %v", err)
		}
	}
	if r.Action != "status" {
		if _, err := s.ChangeHistory(change); err != nil {
			return nil, err
		}
	}
	all, err := s.Histories(change.Of)
	records = []ChannelRecord{}
	for _, each := range all {
		shown := ChannelRecord{Record: each.Record, State: each.State, Pull: each.Pull, MaxBytes: each.MaxBytes, Entries: each.Entries, Bytes: each.Bytes}
		if each.For > 0 {
			shown.For = each.For.String()
		}
		records = append(records, shown)
	}
	return records, err
}

func historyQueryOf(r community.Request) (query HistoryQuery, err error) {
	query = HistoryQuery{Of: community.Topic(r.Channel), Record: Record(r.Request), Sender: r.Sender, ContentType: r.ContentType, Text: r.Text}
	if query.After, err = strconv.ParseUint(cmp.Or(r.After, "0"), 10, 64); err != nil {
		return query, refusal.New(refusal.Invalid, "after: must be a position")
	}
	for at, text := range map[*time.Time]string{&query.Since: r.Since, &query.Until: r.Until} {
		if text != "" && at.UnmarshalText([]byte(text)) != nil {
			return query, refusal.New(refusal.Invalid, "since and until are times such as 2030-01-31T12:00:00Z, and %.40q is none", text)
		}
	}
	if r.Selector != "" {
		if query.Selector, err = selector.Parse(r.Selector); err != nil {
			return query, refusal.New(refusal.Invalid, "selector: %v", err)
		}
	}
	return query, nil
}

func (s *Session) posts(ctx context.Context, r community.Request) (posts []Post, next string, _ error) {
	query, err := historyQueryOf(r)
	if err != nil {
		return nil, "", err
	}
	posts, bytes := []Post{}, 0
	for f, err := range s.History(ctx, query) {
		if err != nil {
			return nil, "", err
		}
		bytes += len(f.Message.Body) + len(f.Message.AppendHead(nil))
		if len(posts) == cmp.Or(r.Limit, defaultPosts) || len(posts) > 0 && bytes > maxPostBytes {
			return posts, strconv.FormatUint(posts[len(posts)-1].Position, 10), nil
		}
		m := f.Message.Clone()
		post := Post{Position: f.ID, Time: f.Due.UTC(), Sender: m.Sender, MessageID: m.ID, ContentType: m.ContentType, Size: f.Size}
		if post.Properties, err = m.Properties.MarshalJSON(); err != nil {
			return nil, "", err
		}
		switch {
		case len(m.Body) > maxPostBytes:
		case utf8.Valid(m.Body):
			post.Body = string(m.Body)
		default:
			post.Base64 = m.Body
		}
		posts = append(posts, post)
	}
	return posts, "", nil
}

// senderNames returns those under which the user sends to d: its own, and for a channel its alliances'.
func (s *Session) senderNames(d message.Destination) []string {
	h, user := s.enter(), s.conn.options.User.Name()
	defer s.leave()
	if channel, ok := community.ChannelOf(d); ok {
		return append(h.community.AlliancesPosting(user, channel), user)
	}
	return []string{user}
}

// boundKeep holds the history that a member starts for its channel to community.limits.history_bytes.
func (c *Conn) boundKeep(change *HistoryChange) error {
	if !community.Governs(change.Of) || c.options.User.Admin() {
		return nil
	}
	limit := c.host.community.Limits().HistoryBytes
	if change.Keep.MaxBytes = cmp.Or(change.Keep.MaxBytes, limit); change.Keep.MaxBytes > limit {
		return refusal.New(refusal.Invalid, "max_bytes: an owner may keep %s; see community.limits.history_bytes", humanize.IBytes(uint64(limit)))
	}
	return nil
}

// forgetChannel deletes a channel's history, and the subscriptions to its topic.
func (h *host) forgetChannel(topic message.Destination) {
	h.deleteUsersSubscriptions(topic)
	for _, record := range records {
		if h.history.lines[archiveKey{record, topic}] != nil {
			h.discardHistory(topic)
		}
	}
}

// checkOwnersKey refuses a key that there is not, and a way out of the configuration's encryption.
func (h *host) checkOwnersKey(settings policy.Settings) error {
	if settings.Encrypt != "" && h.config.Keys[settings.Encrypt] == nil {
		return refusal.New(refusal.Invalid, "settings: encrypt: there is no key %.40q; an administrator provides them under encryption_keys", settings.Encrypt)
	}
	return nil
}

// checkChannelKey keeps a post from being stored in clear once its channel's key has left the configuration.
func (h *host) checkChannelKey(topic message.Destination) error {
	return h.checkOwnersKey(h.channelSettings(topic))
}
