package selector

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/antchfx/xmlquery"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxXMLDepth = 100

// A document is a message's body as XPath sees it.
type document struct {
	root *xmlquery.Node // nil unless the body is XML and within the limits
	// tooBig makes every answer unknown, so that NOT XPATH picks no message
	// that was never examined.
	tooBig   bool
	steps    int // the work done on it so far, by all of a selector's expressions
	copyCost int // in steps, for the expression being evaluated
}

// readDocument builds the tree itself: xmlquery.Parse has no limit on depth,
// takes quadratic time over a run of CDATA sections, and keeps them apart from
// the text around them. encoding/xml resolves no entity that a DTD declares.
func readDocument(body []byte) *document {
	if len(body) > maxBody {
		return &document{tooBig: true}
	}
	raw := newRawTokens(body)
	decoder := xml.NewTokenDecoder(raw)
	root := &xmlquery.Node{Type: xmlquery.DocumentNode}
	parent, depth, rooted := root, 0, false
	var text []byte
	add := func(n *xmlquery.Node) {
		if len(text) > 0 && parent != root {
			xmlquery.AddChild(parent, &xmlquery.Node{Type: xmlquery.TextNode, Data: string(text)})
		}
		if text = text[:0]; n != nil {
			xmlquery.AddChild(parent, n)
		}
	}
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && rooted {
			return &document{root: root}
		} else if err != nil {
			return &document{}
		}
		switch token := token.(type) {
		case xml.StartElement:
			if depth++; depth > maxXMLDepth {
				return &document{tooBig: true}
			}
			if rooted && parent == root {
				return &document{}
			}
			child := element(token, raw.lastStart)
			add(child)
			parent, rooted = child, true
		case xml.EndElement:
			add(nil)
			parent, depth = parent.Parent, depth-1
		case xml.CharData:
			if parent == root && len(bytes.TrimSpace(token)) > 0 {
				return &document{}
			}
			text = append(text, token...)
		case xml.Comment:
			add(&xmlquery.Node{Type: xmlquery.CommentNode, Data: string(token)})
		}
	}
}

// element joins the namespaces of a resolved tag with the prefixes of the same tag as written.
func element(resolved, written xml.StartElement) *xmlquery.Node {
	n := &xmlquery.Node{
		Type: xmlquery.ElementNode, Data: written.Name.Local, Prefix: written.Name.Space, NamespaceURI: resolved.Name.Space,
	}
	for i, a := range written.Attr {
		if a.Name.Space != "xmlns" && a.Name != (xml.Name{Local: "xmlns"}) {
			n.Attr = append(n.Attr, xmlquery.Attr{Name: a.Name, Value: a.Value, NamespaceURI: resolved.Attr[i].Name.Space})
		}
	}
	return n
}

// rawTokens remembers each start tag before a decoder replaces its prefixes.
type rawTokens struct {
	decoder   *xml.Decoder
	lastStart xml.StartElement
}

func newRawTokens(body []byte) *rawTokens {
	decoder := xml.NewDecoder(transform.NewReader(bytes.NewReader(body), unicode.BOMOverride(transform.Nop)))
	declared := false
	decoder.CharsetReader = func(label string, input io.Reader) (io.Reader, error) {
		// A declaration that could be read shows that any UTF-16 is decoded already.
		// Only the first counts, or each would stack another decoder.
		if declared || strings.HasPrefix(strings.ToLower(label), "utf-16") {
			return input, nil
		}
		declared = true
		return charset.NewReaderLabel(label, input)
	}
	return &rawTokens{decoder: decoder}
}

func (r *rawTokens) Token() (xml.Token, error) {
	token, err := r.decoder.RawToken()
	if start, ok := token.(xml.StartElement); ok {
		r.lastStart = xml.StartElement{Name: start.Name, Attr: slices.Clone(start.Attr)}
	}
	return token, err
}
