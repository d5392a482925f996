// Package native is the codec of the native protocol, which docs/native.md
// specifies. The listener and the client share it. It knows no socket and no
// broker. It is not API.
package native

import (
	"errors"
	"fmt"
	"time"
)

const (
	// Magic and a version byte are the first thing that each side sends.
	Magic        = "SLUICE\x00"
	Version      = 1
	Preamble     = Magic + string(rune(Version))
	DefaultPort  = "16010"
	HeaderLength = 4
	// MaxControl bounds a frame that holds no message.
	MaxControl = 128 << 10
	// MaxOverhead is how far a frame may exceed the largest body.
	MaxOverhead = 1 << 20
	// MaxUnconfirmed is how many numbered requests a client may have unanswered.
	MaxUnconfirmed = 8192
)

// Type says what a frame is. The numbers are on the wire.
type Type uint8

// A client's frames. All but Hello and Ping are requests, counted from 1.
const (
	Hello Type = iota + 1
	Ping       // the hub's too
	Send
	Subscribe
	Credit
	Cancel
	Unsubscribe
	Settle
	Get
	Temporary
	Begin
	Commit
	Rollback
	Prepare
	CommitPrepared
	RollbackPrepared
	Recover
	Sync
	Goodbye
)

// The hub's frames.
const (
	Welcome Type = iota + 0x41
	Done
	Refused
	Result
	Deliver
	Ended
	Close
)

// Flags have their meaning from the frame's type.
type Flags uint64

// Of Send.
const (
	Mandatory Flags = 1 << iota
	Halt
	Keyed
)

// Of Subscribe.
const (
	AutoAck Flags = 1 << iota
	Browse
	Exclusive
	Standby
	Durable
	Shared
	NoLocal
	FromOffset
	Pull
	ClearLink
)

// Of Settle.
const (
	Multiple Flags = 1 << iota
	Answer
)

// Of Temporary, and of Deliver.
const (
	Topic       Flags = 1
	Redelivered Flags = 1
	Positioned  Flags = 2
)

// Has reports whether flag is set.
func (f Flags) Has(flag Flags) bool { return f&flag != 0 }

// If returns f if set is true, and else no flag.
func (f Flags) If(set bool) Flags {
	if set {
		return f
	}
	return 0
}

// The outcomes of Settle.
const (
	Ack = iota
	Requeue
	Release
	Reject
)

// Code says why the hub refused or ended something; 0 is no fault.
type Code uint64

// The codes.
const (
	NotFound Code = iota + 1
	Forbidden
	Locked
	Invalid
	TooLarge
	Full
	NoSpace
	Unavailable
	RolledBack
)

// A Frame has the fields of every type; fields says which each type uses.
type Frame struct {
	Type  Type
	Flags Flags
	Code  Code

	Request, Subscription, Tx, Number uint64
	Tag, ID, Outcome, Count           uint64
	Millis, Wanted, Position          uint64
	Priority                          int64

	// Name is a subscription's, a temporary destination's, an xid, a series or an identity.
	Name, Text       string
	Source, Selector string
	Link, Key        string
	Login            *Login

	// Message is a message's binary form. Append leaves it out.
	Message []byte
}

// Login is the rest of a Hello.
type Login struct{ User, Password, VHost, ClientID string }

// Duration returns Millis, or about 290 years if it is more.
func (f *Frame) Duration() time.Duration {
	return time.Duration(min(f.Millis, uint64(1<<63-1)/uint64(time.Millisecond))) * time.Millisecond
}

// fields is the layout of every frame, for both directions. It reports whether
// the type is known.
func (f *Frame) fields(c *coder) bool {
	switch f.Type {
	case Hello:
		if f.Login == nil {
			f.Login = new(Login)
		}
		c.number(&f.Millis)
		c.text(&f.Login.User)
		c.text(&f.Login.Password)
		c.text(&f.Login.VHost)
		c.text(&f.Login.ClientID)
		c.text(&f.Name)
	case Ping, Recover, Sync, Goodbye:
	case Send:
		c.flags(&f.Flags, Mandatory|Halt|Keyed)
		c.number(&f.Tx)
		c.number(&f.Number)
		if f.Flags.Has(Keyed) {
			c.text(&f.Link)
			c.text(&f.Key)
		}
		c.rest(&f.Message)
	case Subscribe:
		c.flags(&f.Flags, ClearLink<<1-1)
		c.number(&f.Subscription)
		c.number(&f.Count)
		c.signed(&f.Priority)
		c.text(&f.Source)
		c.text(&f.Selector)
		c.text(&f.Name)
		if f.Flags.Has(FromOffset) {
			c.text(&f.Text)
		}
		if f.Flags.Has(Pull) {
			c.number(&f.Wanted)
		}
	case Credit:
		c.number(&f.Subscription)
		c.number(&f.Count)
	case Cancel:
		c.number(&f.Subscription)
	case Unsubscribe, CommitPrepared, RollbackPrepared:
		c.text(&f.Name)
	case Settle:
		c.flags(&f.Flags, Multiple|Answer)
		c.number(&f.Tx)
		c.number(&f.Tag)
		c.number(&f.Outcome)
		c.number(&f.Millis)
		c.text(&f.Text)
	case Get:
		c.text(&f.Source)
		c.text(&f.Selector)
	case Temporary:
		c.flags(&f.Flags, Topic)
		c.text(&f.Name)
	case Begin, Rollback:
		c.number(&f.Tx)
	case Commit:
		c.number(&f.Tx)
		c.number(&f.Number)
	case Prepare:
		c.number(&f.Tx)
		c.text(&f.Name)
	case Welcome:
		c.number(&f.Millis)
		c.number(&f.Count)
		c.text(&f.Name)
	case Done:
		c.number(&f.Request)
	case Refused:
		c.number(&f.Request)
		c.number((*uint64)(&f.Code))
		c.text(&f.Text)
	case Result:
		c.number(&f.Request)
		c.text(&f.Text)
	case Deliver:
		c.flags(&f.Flags, Redelivered|Positioned)
		c.number(&f.Subscription)
		c.number(&f.Tag)
		c.number(&f.ID)
		c.number(&f.Count)
		if f.Flags.Has(Positioned) {
			c.number(&f.Position)
		}
		c.rest(&f.Message)
	case Ended:
		c.number(&f.Subscription)
		c.number((*uint64)(&f.Code))
		c.text(&f.Text)
	case Close:
		c.number((*uint64)(&f.Code))
		c.text(&f.Text)
	default:
		return false
	}
	return true
}

// Decode fills f from the bytes that follow a frame's length. It copies nothing:
// f refers to data.
func (f *Frame) Decode(data []byte) error {
	if len(data) == 0 {
		return errors.New("a frame is empty; its length counts the type byte")
	}
	*f = Frame{Type: Type(data[0])}
	c := coder{reading: true, data: data[1:]}
	switch known := f.fields(&c); {
	case !known:
		return fmt.Errorf("there is no frame of type %#x", data[0])
	case c.fault != "":
		return fmt.Errorf("a frame of type %#x %s", data[0], c.fault)
	case len(c.data) > 0:
		return fmt.Errorf("a frame of type %#x has %d bytes after its last field", data[0], len(c.data))
	}
	return nil
}

// Append appends the frame, with its length. A Send or a Deliver is to be
// followed by a message of that many bytes; for the others it is 0.
func (f *Frame) Append(b []byte, messageLength int) []byte {
	c := coder{data: append(b, 0, 0, 0, 0, byte(f.Type))}
	f.fields(&c)
	order.PutUint32(c.data[len(b):], uint32(len(c.data)-len(b)-HeaderLength+messageLength))
	return c.data
}

// Length reads a frame's header, which says how many bytes follow it.
func Length(header []byte) int64 { return int64(order.Uint32(header)) }
