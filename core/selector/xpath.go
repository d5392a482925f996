package selector

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/antchfx/xmlquery"
	"github.com/antchfx/xpath"

	"github.com/sluicemq/sluice/core/message"
)

const (
	maxXPathLength = 1024
	// Each last() or position() can double the size of the library's plan.
	maxPositions = 4
	bytesPerStep = 16
	// stepsPerDeadlineCheck is how often an evaluation looks at its deadline.
	stepsPerDeadlineCheck = 1 << 16
)

// xpathBracket finds each bracket, with the name before an opening one, and
// each literal, so that the brackets within it are passed over.
var xpathBracket = regexp.MustCompile(`'[^']*'|"[^"]*"|([A-Za-z][\w.-]*)?[\s\pZ\x{85}\v]*\(|\)`)

// prepareXPath checks an expression, and returns it as the library must be given it.
func prepareXPath(expression string) (string, error) {
	if len(expression) > maxXPathLength {
		return "", fmt.Errorf("it has %d bytes, and the limit is %d", len(expression), maxXPathLength)
	}
	var prepared strings.Builder
	var closers []string
	copied, positions := 0, 0
	for _, at := range xpathBracket.FindAllStringSubmatchIndex(expression, -1) {
		prepared.WriteString(expression[copied:at[1]])
		copied = at[1]
		switch name := expression[max(at[2], 0):max(at[3], 0)]; {
		case expression[copied-1] == ')' && len(closers) == 0:
			return "", errors.New("a ) has no (")
		case expression[copied-1] == ')':
			prepared.WriteString(closers[len(closers)-1])
			closers = closers[:len(closers)-1]
		case name == "matches" || name == "replace" || name == "string-join" || name == "processing-instruction":
			// The first three, from XPath 2.0, have a cost that steps do not bound.
			return "", fmt.Errorf("%s() is not supported", name)
		case name == "not":
			// The library's not() is false for every number and string.
			prepared.WriteString("boolean(")
			closers = append(closers, ")")
		case expression[copied-1] == '(':
			closers = append(closers, "")
			if name == "last" || name == "position" {
				positions++
			}
		}
	}
	if positions > maxPositions {
		return "", fmt.Errorf("last() and position() may be used %d times in all", maxPositions)
	}
	prepared.WriteString(expression[copied:])
	if _, err := xpath.Compile(expression); err != nil {
		return "", err
	}
	// The library stops without complaint at text that it does not expect, except within brackets.
	if _, err := xpath.Compile("(" + prepared.String() + ")"); err != nil {
		return "", fmt.Errorf("there is stray text, or too much nesting: %w", err)
	}
	return prepared.String(), nil
}

// test is the XPATH predicate: the expression as XPath's boolean() reads it.
func (d *document) test(expression string) (message.Value, error) {
	holds := false
	err := d.evaluate(expression, func(value any) {
		switch value := value.(type) {
		case bool:
			holds = value
		case float64:
			holds = value != 0 && !math.IsNaN(value)
		case string:
			holds = value != ""
		case *xpath.NodeIterator:
			holds = value.MoveNext()
		}
	})
	return message.Bool(holds), err
}

// value is JMS_BEA_SELECT: the text of the first node, or null if there is none.
func (d *document) value(expression string) (result message.Value, err error) {
	err = d.evaluate(expression, func(value any) {
		if nodes, ok := value.(*xpath.NodeIterator); !ok {
			result = message.Text(fmt.Sprint(value))
		} else if nodes.MoveNext() {
			result = message.Text(nodes.Current().Value())
		}
	})
	return result, err
}

// An interruption is the panic that gets an evaluation out of the library.
type interruption struct{ cause error }

// evaluate gives use the expression's value, if the body is XML.
func (d *document) evaluate(expression string, use func(value any)) (err error) {
	if d.root == nil {
		return d.unreadable
	}
	defer func() {
		switch caught := recover().(type) {
		case nil:
		case interruption:
			err = caught.cause
		default:
			// The library panics to report this, and may quote the body.
			err = errors.New("an XPath function or operator was given a value that it cannot take")
		}
	}()
	// A compiled expression holds the state of its evaluation, so it cannot be shared.
	compiled := xpath.MustCompile(expression)
	d.copyCost = 1 + len(expression)/64
	use(compiled.Evaluate(&navigator{*xmlquery.CreateXPathNavigator(d.root), d}))
	return nil
}

func (d *document) spend(steps int) {
	before := d.steps
	d.steps += steps
	if d.steps > d.budget.steps {
		panic(interruption{fmt.Errorf("XPath takes over %d steps on this body", d.budget.steps)})
	}
	if before/stepsPerDeadlineCheck != d.steps/stepsPerDeadlineCheck && d.ctx.Err() != nil {
		panic(interruption{d.ctx.Err()})
	}
}

// A navigator counts the work that an expression does.
type navigator struct {
	xmlquery.NodeNavigator
	document *document
}

func (n *navigator) step() *xmlquery.NodeNavigator {
	n.document.spend(1)
	return &n.NodeNavigator
}

func (n *navigator) MoveToParent() bool        { return n.step().MoveToParent() }
func (n *navigator) MoveToChild() bool         { return n.step().MoveToChild() }
func (n *navigator) MoveToNext() bool          { return n.step().MoveToNext() }
func (n *navigator) MoveToPrevious() bool      { return n.step().MoveToPrevious() }
func (n *navigator) MoveToNextAttribute() bool { return n.step().MoveToNextAttribute() }

func (n *navigator) MoveToFirst() bool {
	moved := n.MoveToPrevious()
	for more := moved; more; {
		more = n.MoveToPrevious()
	}
	return moved
}

func (n *navigator) MoveTo(other xpath.NodeNavigator) bool {
	target, ok := other.(*navigator)
	if !ok {
		return false
	}
	return n.step().MoveTo(&target.NodeNavigator)
}

// Copy also pays for the predicate that the library is about to run on the node.
func (n *navigator) Copy() xpath.NodeNavigator {
	n.document.spend(n.document.copyCost)
	return &navigator{n.NodeNavigator, n.document}
}

func (n *navigator) LocalName() string { return n.charged(n.NodeNavigator.LocalName()) }

func (n *navigator) Value() string {
	if kind := n.NodeType(); kind != xpath.ElementNode && kind != xpath.RootNode {
		return n.charged(n.NodeNavigator.Value())
	}
	var text strings.Builder
	n.collect(n.Current(), &text)
	return text.String()
}

func (n *navigator) collect(node *xmlquery.Node, text *strings.Builder) {
	n.document.spend(1)
	if node.Type == xmlquery.TextNode {
		text.WriteString(n.charged(node.Data))
	}
	for child := node.FirstChild; child != nil; child = child.NextSibling {
		n.collect(child, text)
	}
}

func (n *navigator) charged(text string) string {
	n.document.spend(len(text) / bytesPerStep)
	return text
}
