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
	// maxSteps allows a few passes over the largest document. A short expression
	// can ask for a pass for each node, and another within that.
	maxSteps     = 2_000_000
	bytesPerStep = 16
)

var (
	xpathLiteral = regexp.MustCompile(`'[^']*'|"[^"]*"`)
	// These are not XPath 1.0, and their cost is not in steps through the document.
	unboundedFunction = regexp.MustCompile(`\b(matches|replace|string-join)[\s\pZ\x{85}\v]*\(`)

	errTooMuchWork = errors.New("the XPath expression takes too many steps")
)

func checkXPath(expression string) error {
	if len(expression) > maxXPathLength {
		return fmt.Errorf("it has %d bytes, and the limit is %d", len(expression), maxXPathLength)
	}
	if call := unboundedFunction.FindStringSubmatch(xpathLiteral.ReplaceAllString(expression, "''")); call != nil {
		return fmt.Errorf("%s() is not part of XPath 1.0", call[1])
	}
	if _, err := xpath.Compile(expression); err != nil {
		return err
	}
	// The library stops without complaint at text that it does not expect, except within brackets.
	if _, err := xpath.Compile("(" + expression + ")"); err != nil {
		return errors.New("there is stray text after the expression")
	}
	return nil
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

func (n *navigator) Copy() xpath.NodeNavigator { return &navigator{*n.step(), n.document} }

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
