package selector

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/antchfx/xmlquery"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluicemq/sluice/core/message"
)

// A document is a message's body as XPath sees it. A body that is not XML at all
// has neither a root nor an error, and no expression is true of it.
type document struct {
	root *xmlquery.Node
	// unreadable is why a body that may be XML has no root.
	unreadable error

	ctx      context.Context
	budget   budget
	steps    int // the work done on it so far, by all of a selector's expressions
	copyCost int // in steps, for the expression being evaluated
}

// sniffLength is how much of a body tells whether it is meant to be XML.
const sniffLength = 512

var (
	// xmlStart also matches white space that leaves too little to go by.
	xmlStart  = regexp.MustCompile(`^(?:\s*<(?:[?!]|[\pL_:][\pL\pM\pN_:.·-]*(?:[\s/>]|\x{FFFD}*$))|\s{100})`)
	htmlStart = regexp.MustCompile(`(?i)^\s*<(?:!doctype\s+)?html[\s>]`)
	// otherEncodings are how XML starts in UTF-32 and EBCDIC (XML 1.0, appendix F).
	otherEncodings = []string{"\x00\x00\xfe\xff", "\xff\xfe\x00\x00", "\x00\x00\x00<", "<\x00\x00\x00", "\x4c\x6f\xa7\x94"}

	errUnknownEncoding = errors.New("unknown encoding")
)

func readDocument(ctx context.Context, m *message.Message, limit budget) *document {
	d := &document{ctx: ctx, budget: limit}
	start := m.Body[:min(len(m.Body), sniffLength)]
	text, _, _ := transform.Bytes(unicodeDecoder(start), start) // it replaces what it cannot decode
	switch {
	case slices.Contains(otherEncodings, string(start[:min(len(start), 4)])):
		d.unreadable = errors.New("the body is in UTF-32 or EBCDIC")
	case !xmlStart.Match(text):
		d.unreadable = checkUncompressed(m)
	default:
		d.root, d.unreadable = d.parse(m.Body)
		// HTML need not be XML, but anything else that starts so was meant to be.
		if _, malformed := errors.AsType[malformedXML](d.unreadable); malformed && htmlStart.Match(text) {
			d.unreadable = nil
		}
	}
	return d
}

// unicodeDecoder turns UTF-16 into UTF-8 and drops a byte order mark. It leaves any other body as it is.
func unicodeDecoder(body []byte) transform.Transformer {
	unmarked := encoding.Nop
	if bytes.HasPrefix(body, []byte("<\x00")) {
		unmarked = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	} else if bytes.HasPrefix(body, []byte("\x00<")) {
		unmarked = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return unicode.BOMOverride(unmarked.NewDecoder())
}

// parse builds the tree itself: xmlquery.Parse has no limit on depth, takes
// quadratic time over a run of CDATA sections, and keeps them apart from the text
// around them.
func (d *document) parse(body []byte) (*xmlquery.Node, error) {
	if err := d.budget.checkSize(body); err != nil {
		return nil, err
	}
	raw := newRawTokens(body)
	decoder := xml.NewTokenDecoder(raw)
	root := &xmlquery.Node{Type: xmlquery.DocumentNode}
	parent, depth, nodes, rooted := root, 0, 0, false
	var text []byte
	add := func(n *xmlquery.Node) {
		if len(text) > 0 && parent != root {
			xmlquery.AddChild(parent, &xmlquery.Node{Type: xmlquery.TextNode, Data: string(text)})
			nodes++
		}
		text = text[:0]
		if n != nil {
			xmlquery.AddChild(parent, n)
			nodes += 1 + len(n.Attr)
		}
	}
	for nodes <= maxNodes {
		if err := d.ctx.Err(); err != nil {
			return nil, err
		}
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) && rooted {
			return root, nil
		} else if err != nil {
			return nil, raw.explain(err)
		}
		switch token := token.(type) {
		case xml.StartElement:
			depth++
			if depth > maxXMLDepth {
				return nil, fmt.Errorf("the body's elements are nested over %d deep", maxXMLDepth)
			}
			if rooted && parent == root {
				return nil, raw.malformed(notWellFormed)
			}
			child := element(token, raw.lastStart)
			add(child)
			parent, rooted = child, true
		case xml.EndElement:
			add(nil)
			parent, depth = parent.Parent, depth-1
		case xml.CharData:
			if parent == root && len(bytes.TrimSpace(token)) > 0 {
				return nil, raw.malformed(notWellFormed)
			}
			text = append(text, token...)
		case xml.Comment:
			add(&xmlquery.Node{Type: xmlquery.CommentNode, Data: string(token)})
		case xml.Directive:
			if rooted || raw.hasDoctype {
				return nil, raw.malformed(notWellFormed)
			}
			if err := raw.declare(token, body, d.budget); err != nil {
				return nil, err
			}
		}
	}
	return nil, fmt.Errorf("the body has over %d elements, attributes and texts", maxNodes)
}

const notWellFormed = "is not well-formed XML 1.0"

// malformedXML is the error for a body that starts as XML and does not go on so.
type malformedXML struct {
	line    int
	problem string
}

func (e malformedXML) Error() string { return fmt.Sprintf("line %d of the body %s", e.line, e.problem) }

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
	decoder    *xml.Decoder
	lastStart  xml.StartElement
	hasDoctype bool
}

func newRawTokens(body []byte) *rawTokens {
	decoder := xml.NewDecoder(transform.NewReader(bytes.NewReader(body), unicodeDecoder(body)))
	declared := false
	decoder.CharsetReader = func(label string, input io.Reader) (io.Reader, error) {
		// A declaration that could be read shows that any UTF-16 is decoded already.
		// Only the first counts, or each would stack another decoder.
		if declared || strings.HasPrefix(strings.ToLower(label), "utf-16") {
			return input, nil
		}
		declared = true
		decoded, err := charset.NewReaderLabel(label, input)
		if err != nil {
			return nil, errUnknownEncoding
		}
		return decoded, nil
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

// declare takes the entities of a DOCTYPE.
func (r *rawTokens) declare(doctype xml.Directive, body []byte, limit budget) error {
	entities, err := readDoctype(doctype)
	if err != nil {
		return err
	}
	if maxEntityGrowth(body, entities) > int64(limit.body) {
		return fmt.Errorf("the body's entities may add over %d bytes to it", limit.body)
	}
	r.decoder.Entity, r.hasDoctype = entities, true
	return nil
}

// explain rewords the decoder's error, which may quote the body.
func (r *rawTokens) explain(err error) error {
	syntax, isSyntax := errors.AsType[*xml.SyntaxError](err)
	switch {
	case errors.Is(err, errUnknownEncoding):
		return r.malformed("names an encoding that is not known")
	case isSyntax && strings.HasPrefix(syntax.Msg, "invalid character entity"):
		return r.malformed("has a stray &, or an entity that its DOCTYPE does not declare as plain text")
	case isSyntax && syntax.Msg == "invalid UTF-8":
		return r.malformed("is not UTF-8, and no XML declaration names another encoding")
	}
	return r.malformed(notWellFormed)
}

func (r *rawTokens) malformed(problem string) error {
	line, _ := r.decoder.InputPos()
	return malformedXML{line, problem}
}
