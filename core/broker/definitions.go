package broker

import (
	"fmt"
	"strconv"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/route"
	"github.com/sluicemq/sluice/core/selector"
)

// The journal's tables. Their names, and the field names below, are stored.
const (
	queueTable         = "queues"    // by id
	exchangeTable      = "exchanges" // by name
	bindingTable       = "bindings"  // by binding.identity
	markTable          = "marks"     // by queue id and priority
	dedupTable         = "dedup"
	preparedTable      = "prepared"  // by xid
	preparedEntryTable = "prepared/" // and an xid; by the number of the part
	pauseTable         = "pauses"    // by destination
	jobTable           = "job"
	storedTable        = "stored" // see Broker.Store
	seriesTable        = "series" // by user and name
	linkTable          = "links"
	identityTable      = "identity"
	importTable        = "imports"  // those that are decided and not yet visible, by name
	upgradeTable       = "upgrades" // since when the journal has had something
	keyTable           = "keys/"    // and a scope

	trimTable    = "trimmed"  // by the id of a topic's log: the last position that has gone
	journeyTable = "journeys" // by queue id and entry id: the journey of each entry that is followed
)

// A field points at one part of a definition, so that one list serves for both
// writing and reading it. Definitions are stored as properties because, unlike
// JSON, those keep names that are not UTF-8 and the types of arguments.
type field struct {
	name  string
	text  *string
	flag  *bool
	table *message.Properties
}

func encode(definition []field) string {
	var stored message.Properties
	for _, f := range definition {
		switch {
		case f.text != nil && *f.text != "":
			stored.Set(f.name, message.String(*f.text))
		case f.flag != nil && *f.flag:
			stored.Set(f.name, message.Bool(true))
		case f.table != nil && len(*f.table) > 0:
			stored.Set(f.name, message.Table(*f.table))
		}
	}
	return string(stored.Append(nil))
}

func decode(text string, definition []field) error {
	var stored message.Properties
	if err := stored.UnmarshalBinary([]byte(text)); err != nil {
		return fmt.Errorf("a definition in the journal is damaged: %w", err)
	}
	for _, f := range definition {
		switch value, _ := stored.Get(f.name); {
		case f.text != nil:
			*f.text, _ = value.Text()
		case f.flag != nil:
			*f.flag, _ = value.Bool()
		default:
			*f.table = value.Table()
		}
	}
	return nil
}

// detach copies properties that may point into a client's read buffer.
func detach(p message.Properties) message.Properties { return message.Table(p).Table() }

func (q *Queue) fields() []field {
	return []field{
		{name: "name", text: &q.Name}, {name: "user", text: &q.User}, {name: "arguments", table: &q.Arguments},
		{name: "auto_delete", flag: &q.autoDelete}, {name: "declared", flag: &q.Declared}, {name: "by_hub", flag: &q.byHub},
		{name: "generated", flag: &q.generated}, {name: "deleted", flag: &q.deleted}, {name: "adopted", flag: &q.Adopted},
		{name: "source_exchange", text: &q.Source.Exchange}, {name: "source_key", text: &q.Source.Key},
	}
}

func (x *exchange) fields() []field {
	return []field{
		{name: "type", text: (*string)(&x.kind)}, {name: "arguments", table: &x.arguments}, {name: "delayed", flag: &x.delayed},
		{name: "auto_delete", flag: &x.autoDelete}, {name: "internal", flag: &x.internal}, {name: "transient", flag: &x.transient},
	}
}

// A storedBinding is a binding with names for its pointers.
type storedBinding struct {
	binding
	from, toQueue, toExchange, selectorText string
}

func (s *storedBinding) fields() []field {
	return []field{
		{name: "from", text: &s.from}, {name: "to_queue", text: &s.toQueue}, {name: "to_exchange", text: &s.toExchange},
		{name: "key", text: &s.key}, {name: "arguments", table: &s.arguments}, {name: "selector", text: &s.selectorText},
		{name: "user", text: &s.userName}, {name: "trusted", flag: &s.trusted}, {name: "not_from", text: &s.notFromClient},
		{name: "permitted", flag: &s.permitted},
	}
}

func (h *host) define(table, key string, definition []field) {
	h.journal.Set(table, key, encode(definition))
	h.definedAt = h.journal.Tail()
}

func (h *host) undefine(table, key string) {
	h.journal.Unset(table, key)
	h.definedAt = h.journal.Tail()
}

func (q *Queue) storedKey() string { return strconv.FormatUint(q.id, 10) }

func (h *host) saveQueue(q *Queue) {
	if q.Durable {
		h.define(queueTable, q.storedKey(), q.fields())
	}
}

func (h *host) saveBinding(b *binding) {
	stored := storedBinding{binding: *b, from: b.source.name}
	if b.queue != nil {
		stored.toQueue = b.queue.Name
	} else {
		stored.toExchange = b.exchange.name
	}
	if b.selector != nil {
		stored.selectorText = b.selector.String()
	}
	h.define(bindingTable, b.identity, stored.fields())
}

func (h *host) loadQueues() error {
	for key, text := range h.journal.All(queueTable) {
		id, err := strconv.ParseUint(key, 10, 64)
		if err != nil {
			return fmt.Errorf("a queue's id in the journal is damaged: %w", err)
		}
		if h.byID[id] == nil {
			h.byID[id] = &Queue{id: id}
		}
		q := h.byID[id]
		if err := decode(text, q.fields()); err != nil {
			return err
		}
		if q.Durable = true; !q.readArchive() && !q.deleted {
			h.register(q)
		}
	}
	for id, q := range h.byID {
		if count, _ := q.Total(); !q.Durable && count > 0 {
			return fmt.Errorf("the journal holds %d messages for queue number %d, but not that queue's definition; restore the data folder from a backup", count, id)
		} else if !q.Durable {
			delete(h.byID, id)
		}
	}
	return nil
}

func (h *host) loadRouting() error {
	for name, kind := range policy.BuiltInExchanges {
		h.exchanges[name] = (&exchange{name: name, kind: kind}).start()
	}
	for name, text := range h.journal.All(exchangeTable) {
		x := &exchange{name: name}
		if err := decode(text, x.fields()); err != nil {
			return err
		}
		if _, known := route.ParseKind(string(x.kind)); !known {
			return fmt.Errorf("exchange %q in the journal has the unknown type %q", name, x.kind)
		}
		h.exchanges[name] = x.start()
	}
	for _, text := range h.journal.All(bindingTable) {
		var stored storedBinding
		if err := decode(text, stored.fields()); err != nil {
			return err
		}
		b := stored.binding
		b.source, b.queue, b.exchange = h.exchanges[stored.from], h.queues[stored.toQueue], h.exchanges[stored.toExchange]
		if b.source == nil || b.queue == nil && b.exchange == nil {
			return fmt.Errorf("the journal has a binding from exchange %q to %q, but not both its ends", stored.from, stored.toQueue+stored.toExchange)
		}
		var err error
		if stored.selectorText != "" {
			b.selector, err = selector.Parse(stored.selectorText)
		}
		if err == nil {
			err = h.link(&b)
		}
		if err != nil {
			return fmt.Errorf("a binding of exchange %q in the journal: %w", stored.from, err)
		}
	}
	for _, x := range h.exchanges {
		if x.transient && x.autoDelete && len(x.bindings) == 0 { // its queues have gone with the last run
			h.deleteExchange(x)
		}
	}
	return nil
}
