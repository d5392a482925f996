package api

import "time"

// StoredMessage is a message with what its queue knows of it.
type StoredMessage struct {
	Message
	Queue         string            `json:"queue" doc:"The queue or subscription that holds the message."`
	State         string            `json:"state" enum:"visible,delayed,waiting,unacknowledged,transaction,paused,expired"`
	Holder        *MessageHolder    `json:"holder,omitempty" doc:"Who has a message that is unacknowledged or in a transaction."`
	Failures      int               `json:"failures" doc:"Deliveries that came back."`
	Enqueued      time.Time         `json:"enqueued" doc:"When the message came to this queue."`
	Due           time.Time         `json:"due,omitzero" doc:"When a delayed message is delivered."`
	Size          int               `json:"size" doc:"The size of the whole body in bytes."`
	Truncated     bool              `json:"truncated,omitempty" doc:"The body is cut at max_body."`
	Encrypted     bool              `json:"encrypted,omitempty" doc:"The body is stored encrypted."`
	Withheld      string            `json:"withheld,omitempty" doc:"Why an encrypted body is not shown."`
	PropertyTypes map[string]string `json:"property_types,omitempty" doc:"Each property's type, such as string or int32. The type text is for a value that was sent without one."`
}

// MessageHolder is a connection, perhaps with its consumer, or a prepared transaction.
type MessageHolder struct {
	User       string `json:"user"`
	Connection uint64 `json:"connection,omitempty"`
	Remote     string `json:"remote,omitempty"`
	Consumer   string `json:"consumer,omitempty"`
	XID        string `json:"xid,omitempty"`
}

// MessagePage is one page of a browse.
type MessagePage struct {
	Messages []StoredMessage `json:"messages" nullable:"false"`
	Next     string          `json:"next,omitempty" doc:"The cursor of the next page, unless this is the last."`
	Previous string          `json:"previous,omitempty" doc:"The cursor of the previous page, unless this is the first."`
}

// MessageChange picks the messages to move, copy, delete, replay, release or cancel.
type MessageChange struct {
	Destination string   `json:"destination" example:"/queue/dead" doc:"The queue or subscription that holds the messages."`
	Selector    string   `json:"selector,omitempty" doc:"A JMS selector."`
	IDs         []string `json:"ids,omitempty" minItems:"1" maxItems:"10000" nullable:"false" doc:"The hub's ids. With a selector, a message must meet both."`
	To          string   `json:"to,omitempty" doc:"Where a move or a copy puts them."`
	DryRun      bool     `json:"dry_run,omitempty" doc:"Check and count, but change nothing."`
}

// MessagesChanged says what a change or an import did, or would do.
type MessagesChanged struct {
	Messages int    `json:"messages"`
	Bytes    int64  `json:"bytes" doc:"The size of their bodies."`
	Left     int    `json:"left" doc:"Messages that were picked but left alone, such as those that a consumer has."`
	Refusal  string `json:"refusal,omitempty" doc:"If the new destination refused some of those, as when a step rejects them, the reason for the first."`
	DryRun   bool   `json:"dry_run"`
}

// Progress is a line of the answer to long work. The last has Result or Error.
type Progress struct {
	Done   int              `json:"done"`
	Total  int              `json:"total" doc:"0 until it is known."`
	Result *MessagesChanged `json:"result,omitempty"`
	Error  string           `json:"error,omitempty"`
}

// JSONLines is the media type of an answer with one JSON value a line.
const JSONLines = "application/jsonl"
