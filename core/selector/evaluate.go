package selector

import (
	"math"
	"slices"

	"github.com/sluicemq/sluice/core/internal/untyped"
	"github.com/sluicemq/sluice/core/message"
)

type operator uint8

const (
	opLiteral operator = iota
	opProperty
	opHeader
	opBody
	opXPathValue
	opAdd
	opSubtract
	opMultiply
	opDivide
	opRemainder

	opAnd
	opOr
	opNot
	opEqual
	opUnequal
	opLess
	opAtMost
	opGreater
	opAtLeast
	opIsNull
	opIn
	opLike
	opXPath
)

// A node is one operation. It is a struct with a switch, not an interface, so
// that the subject and the scratch space stay on the caller's stack.
type node struct {
	op       operator
	header   header // of opHeader; of opProperty, what stands in for a missing one
	operands []*node
	value    message.Value // of opLiteral
	text     string        // a property's name, or an XPath expression
	strings  []string      // of opIn, sorted; its numbers follow the first operand
	pattern  pattern       // of opLike

	typ    exprType
	offset int
}

func isNull(v message.Value) bool { return v.Kind() == message.KindNull }

// evaluate returns null for unknown. If the bounds are undecided, the value means
// nothing. It alone recurses: were a value to pass between two recursive
// functions, the compiler would move work to the heap.
func (n *node) evaluate(s *Subject, work *scratch) (message.Value, bounds) {
	switch n.op {
	case opLiteral:
		return n.value, certain
	case opProperty:
		if value, ok := s.Message.Properties.Get(n.text); ok {
			return value, certain
		}
		return n.header.asStomp(s, work), certain
	case opHeader:
		return n.header.of(s, work), certain
	case opBody:
		return work.body.text(s.Message)
	case opXPath, opXPathValue:
		return work.body.xpath(n, s.Message)
	case opAnd:
		all := bounds{yes, yes}
		for i := 0; i < len(n.operands) && all.most != no; i++ {
			all = all.and(boundsOf(n.operands[i].evaluate(s, work)))
		}
		return all.result()
	case opOr:
		some := bounds{no, no}
		for i := 0; i < len(n.operands) && some.least != yes; i++ {
			some = some.or(boundsOf(n.operands[i].evaluate(s, work)))
		}
		return some.result()
	case opNot:
		return boundsOf(n.operands[0].evaluate(s, work)).not().result()
	case opIsNull, opIn, opLike:
		v, outcome := n.operands[0].evaluate(s, work)
		if outcome.isUndecided() {
			return undecided.result()
		}
		if n.op == opIsNull {
			return message.Bool(isNull(v)), certain
		}
		return n.evaluateInOrLike(v).value(), certain
	}
	a, boundsA := n.operands[0].evaluate(s, work)
	b, boundsB := n.operands[1].evaluate(s, work)
	switch {
	case isNull(a) && !boundsA.isUndecided(), isNull(b) && !boundsB.isUndecided():
		return message.Value{}, certain // whatever the other operand is
	case boundsA.isUndecided() || boundsB.isUndecided():
		return undecided.result()
	case n.typ == numberType:
		return calculate(n.op, typed(a), typed(b)), certain
	}
	return compare(n.op, a, b).value(), certain
}

// evaluateInOrLike is IN or LIKE.
func (n *node) evaluateInOrLike(v message.Value) truth {
	if isNull(v) {
		return unknown
	}
	text, isText := v.Text()
	if n.op == opLike {
		return truthOf(isText && n.pattern.matches(text))
	}
	if _, listed := slices.BinarySearch(n.strings, text); isText && listed {
		return yes
	}
	for _, number := range n.operands[1:] {
		if compare(opEqual, v, number.value) == yes {
			return yes
		}
	}
	return no
}

// typed reads untyped text as the number or boolean that it spells, if any, and
// a time as milliseconds, which is how JMS writes one.
func typed(v message.Value) message.Value {
	if v.Kind() == message.KindText {
		text, _ := v.Text()
		return untyped.Read(text)
	}
	if v.Kind() == message.KindTime {
		t, _ := v.Time()
		return message.Int(t.UnixMilli())
	}
	return v
}

// compare takes no null. It is false for values of unlike types.
func compare(op operator, a, b message.Value) truth {
	equality := op == opEqual || op == opUnequal
	textA, isTextA := a.Text()
	textB, isTextB := b.Text()
	if equality && isTextA && isTextB {
		return truthOf((textA == textB) == (op == opEqual))
	}
	a, b = typed(a), typed(b)
	if a.Kind() == message.KindBool && b.Kind() == message.KindBool {
		return truthOf(equality && (a == b) == (op == opEqual))
	}
	if x, y, ok := integers(a, b); ok {
		return truthOf(holds(op, x, y))
	}
	x, y, _, ok := floats(a, b)
	return truthOf(ok && holds(op, x, y))
}

func holds[N int64 | float64](op operator, x, y N) bool {
	switch op {
	case opEqual:
		return x == y
	case opUnequal:
		return x != y
	case opLess:
		return x < y
	case opAtMost:
		return x <= y
	case opGreater:
		return x > y
	default:
		return x >= y
	}
}

func integers(a, b message.Value) (x, y int64, ok bool) {
	x, okA := a.Int()
	y, okB := b.Int()
	return x, y, okA && okB
}

// floats promotes as Java does: to single precision unless either value is a double.
func floats(a, b message.Value) (x, y float64, single, ok bool) {
	x, okA := a.Float()
	y, okB := b.Float()
	single = a.Kind() <= message.KindFloat32 && b.Kind() <= message.KindFloat32
	if single {
		x, y = float64(float32(x)), float64(float32(y))
	}
	return x, y, single, okA && okB
}

// calculate gives null where Java would throw.
func calculate(op operator, a, b message.Value) message.Value {
	if x, y, ok := integers(a, b); ok {
		switch {
		case y == 0 && (op == opDivide || op == opRemainder):
			return message.Value{}
		case op == opRemainder:
			return message.Int(x % y)
		}
		return message.Int(combine(op, x, y))
	}
	x, y, single, ok := floats(a, b)
	if !ok {
		return message.Value{}
	}
	var result float64
	if op == opRemainder {
		result = math.Mod(x, y)
	} else {
		result = combine(op, x, y)
	}
	if single {
		return message.Float32(float32(result))
	}
	return message.Float(result)
}

func combine[N int64 | float64](op operator, x, y N) N {
	switch op {
	case opAdd:
		return x + y
	case opSubtract:
		return x - y
	case opMultiply:
		return x * y
	default:
		return x / y
	}
}
