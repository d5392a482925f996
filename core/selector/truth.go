package selector

import "github.com/sluicemq/sluice/core/message"

// truth is ordered so that AND is the minimum, OR the maximum and NOT the negative.
type truth int8

const (
	no truth = iota - 1
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// asTruth is unknown for anything but a boolean.
func asTruth(v message.Value) truth {
	if b, ok := typed(v).Bool(); ok {
		return truthOf(b)
	}
	return unknown
}

func (t truth) value() message.Value {
	if t == unknown {
		return message.Value{}
	}
	return message.Bool(t == yes)
}

// bounds are the least and the most that a condition may be. They differ when it
// depends on a body that could not be read. JMS's unknown is no such doubt: it is
// the certain answer for a missing property.
type bounds struct{ least, most truth }

var (
	// certain accompanies a value that does not depend on an unreadable body.
	certain   = bounds{}
	undecided = bounds{no, yes}
)

func (b bounds) isUndecided() bool { return b.least != b.most }

// boundsOf reads a result of evaluate as a condition.
func boundsOf(v message.Value, outcome bounds) bounds {
	if outcome.isUndecided() {
		return outcome
	}
	t := asTruth(v)
	return bounds{t, t}
}

// result is the reverse of boundsOf.
func (b bounds) result() (message.Value, bounds) {
	if b.isUndecided() {
		return message.Value{}, b
	}
	return b.least.value(), certain
}

func (b bounds) and(c bounds) bounds { return bounds{min(b.least, c.least), min(b.most, c.most)} }
func (b bounds) or(c bounds) bounds  { return bounds{max(b.least, c.least), max(b.most, c.most)} }
func (b bounds) not() bounds         { return bounds{-b.most, -b.least} }
