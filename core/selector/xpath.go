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
	// maxSteps allows a few passes over the largest document. A short expression
	// can ask for a pass for each node, and another within that.
	maxSteps     = 2_000_000
	bytesPerStep = 16
)

var (
	// xpathBracket finds each bracket, with the name before an opening one, and
	// each literal, so that the brackets within it are passed over.
	xpathBracket = regexp.MustCompile(`'[^']*'|"[^"]*"|([A-Za-z][\w.-]*)?[\s\pZ\x{85}\v]*\(|\)`)

	errTooMuchWork = errors.New("the XPath expression takes too many steps")
)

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
func (d *document) test(expression string) truth {
	if d.root == nil && !d.tooBig {
		return no
	}
	result := unknown
	d.evaluate(expression, func(value any) {
		switch value := value.(type) {
		case bool:
			result = truthOf(value)
		case float64:
			result = truthOf(value != 0 && !math.IsNaN(value))
		case string:
			result = truthOf(value != "")
		case *xpath.NodeIterator:
			result = truthOf(value.MoveNext())
		}
	})
	return result
}

// value is JMS_BEA_SELECT: the text of the first node, or null if there is none.
func (d *document) value(expression string) (result message.Value) {
	d.evaluate(expression, func(value any) {
		if nodes, ok := value.(*xpath.NodeIterator); !ok {
			result = message.Text(fmt.Sprint(value))
		} else if nodes.MoveNext() {
			result = message.Text(nodes.Current().Value())
		}
	})
	return result
}

// evaluate gives use the expression's value, and abandons both if it runs out of
// steps or the library panics, which is how that reports an argument of a wrong type.
func (d *document) evaluate(expression string, use func(value any)) {
	if d.root == nil || d.steps > maxSteps {
		return
	}
	defer func() { _ = recover() }()
	// A compiled expression holds the state of its evaluation, so it cannot be shared.
	compiled := xpath.MustCompile(expression)
	d.copyCost = 1 + len(expression)/64
	use(compiled.Evaluate(&navigator{*xmlquery.CreateXPathNavigator(d.root), d}))
}

func (d *document) spend(steps int) {
	if d.steps += steps; d.steps > maxSteps {
		panic(errTooMuchWork)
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
	moved := false
	for n.MoveToPrevious() {
		moved = true
	}
	return moved
}

func (n *navigator) MoveTo(other xpath.NodeNavigator) bool {
	target, ok := other.(*navigator)
	return ok && n.step().MoveTo(&target.NodeNavigator)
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
