// Package stomp reads and writes the frames of STOMP 1.0, 1.1 and 1.2, and maps
// their headers to and from a message, for either end of a connection. It knows
// no socket and no broker. It is not API.
package stomp

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Version is a version of STOMP. The zero value is 1.0, whose rules also hold
// until a version has been agreed.
type Version uint8

// The versions, oldest first.
const (
	V10 Version = iota
	V11
	V12
)

// Versions lists every version, as the accept-version header does.
const Versions = "1.0,1.1,1.2"

func (v Version) String() string { return [...]string{"1.0", "1.1", "1.2"}[v] }

// Negotiate returns the newest version in an accept-version header. A client
// that sends none speaks 1.0.
func Negotiate(accepted string) (best Version, ok bool) {
	for name := range strings.SplitSeq(accepted, ",") {
		for v := best; v <= V12; v++ {
			if strings.TrimSpace(name) == v.String() {
				best, ok = v, true
			}
		}
	}
	return best, ok || accepted == ""
}

// The commands of a client, then those of a server.
const (
	Connect     = "CONNECT"
	Stomp       = "STOMP"
	Send        = "SEND"
	Subscribe   = "SUBSCRIBE"
	Unsubscribe = "UNSUBSCRIBE"
	Ack         = "ACK"
	Nack        = "NACK"
	Begin       = "BEGIN"
	Commit      = "COMMIT"
	Abort       = "ABORT"
	Disconnect  = "DISCONNECT"

	Connected = "CONNECTED"
	Message   = "MESSAGE"
	Receipt   = "RECEIPT"
	Error     = "ERROR"
)

// A Header is a name and a value, with escapes undone.
type Header struct{ Name, Value string }

// A Frame is a decoded frame. No two of its headers have the same name.
type Frame struct {
	Command string
	Headers []Header
	Body    []byte
}

// Lookup returns a header's value, and whether the frame has the header.
func (f *Frame) Lookup(name string) (string, bool) {
	for i := range f.Headers {
		if f.Headers[i].Name == name {
			return f.Headers[i].Value, true
		}
	}
	return "", false
}

// Get returns a header's value, or "" if there is none.
func (f *Frame) Get(name string) string {
	value, _ := f.Lookup(name)
	return value
}

// Find returns the first of the named headers that has a value, or the zero
// Header. It serves features that each dialect has its own name for.
func (f *Frame) Find(names ...string) Header {
	for _, name := range names {
		if value := f.Get(name); value != "" {
			return Header{name, value}
		}
	}
	return Header{}
}

// Bool reads a value such as true or false. An empty one gives fallback.
func (h Header) Bool(fallback bool) (bool, error) {
	if h.Value == "" {
		return fallback, nil
	}
	value, err := strconv.ParseBool(strings.TrimSpace(h.Value))
	if err != nil {
		return false, fmt.Errorf("header %s is %.40q; it must be true or false", h.Name, h.Value)
	}
	return value, nil
}

// Int reads a whole number from least to most. An empty value gives 0.
func (h Header) Int(least, most int64) (int64, error) {
	if h.Value == "" {
		return 0, nil
	}
	n, err := strconv.ParseInt(strings.TrimSpace(h.Value), 10, 64)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("header %s is %.40q; it must be a whole number from %d to %d", h.Name, h.Value, least, most)
	}
	return n, nil
}

// HeartBeat is the heart-beat header: how often its sender can send, and how
// often it wants to receive. Zero means never.
type HeartBeat struct{ Send, Receive time.Duration }

// ParseHeartBeat reads the value of a heart-beat header.
func ParseHeartBeat(value string) (HeartBeat, error) {
	first, second, _ := strings.Cut(value, ",")
	send, sendErr := strconv.ParseUint(strings.TrimSpace(first), 10, 64)
	receive, receiveErr := strconv.ParseUint(strings.TrimSpace(second), 10, 64)
	if sendErr != nil || receiveErr != nil {
		return HeartBeat{}, fmt.Errorf("header heart-beat is %.40q; it must be two numbers of milliseconds, such as 10000,10000", value)
	}
	return HeartBeat{
		Send:    time.Duration(min(send, math.MaxInt32)) * time.Millisecond,
		Receive: time.Duration(min(receive, math.MaxInt32)) * time.Millisecond,
	}, nil
}

func (h HeartBeat) String() string {
	return fmt.Sprintf("%d,%d", h.Send.Milliseconds(), h.Receive.Milliseconds())
}
