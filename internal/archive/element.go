package archive

import (
	"bufio"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/net/html/charset"
)

// An element is a part of one message's XML. Names lose their prefixes, which
// tools choose freely.
type element struct {
	name     string
	line     int
	attrs    []xml.Attr
	text     []byte
	children []*element
}

func (e *element) attr(name string) (value string, found bool) {
	for _, a := range e.attrs {
		if a.Name.Local == name {
			return a.Value, true
		}
	}
	return "", false
}

func (e *element) fault(format string, args ...any) error {
	return &Fault{e.line, fmt.Errorf("<%.40s>: %w", e.name, fmt.Errorf(format, args...))}
}

// leaf returns the text of an element that may hold no other.
func (e *element) leaf() (string, error) {
	if len(e.children) > 0 {
		return "", e.fault("holds the element <%.40s>; in text, write < as &lt;", e.children[0].name)
	}
	return string(e.text), nil
}

// The deepest is WLJMSMessage, Header, Properties, property, String.
const (
	maxElementDepth = 8
	maxElements     = 200_000
)

// An xmlReader finds each WLJMSMessage, in a JMSMessageExport or by itself.
type xmlReader struct {
	decoder  *xml.Decoder
	source   *limitedReader
	maxBody  int64
	elements int
	rooted   bool
}

// A limitedReader bounds what one message may take, and remembers why reading failed.
type limitedReader struct {
	text *bufio.Reader
	left int64
	err  error
}

func (r *limitedReader) Read(p []byte) (int, error) {
	if r.left < 0 {
		return 0, ErrTooLarge
	}
	n, err := r.text.Read(p)
	r.left -= int64(n)
	if !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

func newXMLReader(text *bufio.Reader, maxBody int64) *xmlReader {
	r := &xmlReader{source: &limitedReader{text: text}, maxBody: maxBody}
	r.decoder = xml.NewDecoder(r.source)
	declared := false
	r.decoder.CharsetReader = func(label string, input io.Reader) (io.Reader, error) {
		// A declaration that could be read shows that any UTF-16 is decoded already.
		if declared || strings.HasPrefix(strings.ToLower(label), "utf-16") {
			return input, nil
		}
		declared = true
		return charset.NewReaderLabel(label, input)
	}
	return r
}

func (r *xmlReader) line() int {
	line, _ := r.decoder.InputPos()
	return line
}

func (r *xmlReader) explain(err error) error {
	syntax, malformed := errors.AsType[*xml.SyntaxError](err)
	switch {
	case r.source.err != nil:
		return r.source.err
	case errors.Is(err, ErrTooLarge):
		return tooLarge(r.line(), r.maxBody)
	case malformed && syntax.Msg == "invalid UTF-8":
		return &Fault{syntax.Line, errors.New("this is not UTF-8 text; save the file as UTF-8, or name its encoding in the XML declaration")}
	case malformed:
		return &Fault{syntax.Line, fmt.Errorf("the XML is malformed or cut short: %.200s", syntax.Msg)}
	}
	return &Fault{r.line(), err}
}

func (r *xmlReader) next() (Entry, error) {
	r.source.left, r.elements = maxText(r.maxBody), 0
	for {
		line := r.line()
		token, err := r.decoder.Token()
		switch start, ok := token.(xml.StartElement); {
		case errors.Is(err, io.EOF) && r.rooted:
			return Entry{}, errEnd
		case errors.Is(err, io.EOF):
			return Entry{}, &Fault{line, errors.New("the XML has no <JMSMessageExport>")}
		case err != nil:
			return Entry{}, r.explain(err)
		case !ok:
		case start.Name.Local == "JMSMessageExport":
			r.rooted = true
		case start.Name.Local == "WLJMSMessage":
			r.rooted = true
			e, err := r.element(start, line, 0)
			if err != nil {
				return Entry{}, err
			}
			return e.entry()
		default:
			return Entry{}, &Fault{line, fmt.Errorf("expected <JMSMessageExport> or <WLJMSMessage>, not <%.40s>", start.Name.Local)}
		}
	}
}

func (r *xmlReader) element(start xml.StartElement, line, depth int) (*element, error) {
	e := &element{name: start.Name.Local, line: line, attrs: start.Copy().Attr}
	r.elements++
	if depth > maxElementDepth || r.elements > maxElements {
		return nil, e.fault("a message may have %d elements, %d deep; in text, write < as &lt;", maxElements, maxElementDepth)
	}
	if e.name == "XML" && depth == 2 {
		var body struct {
			Markup []byte `xml:",innerxml"`
		}
		if err := r.decoder.DecodeElement(&body, &start); err != nil {
			return nil, r.explain(err)
		}
		e.text = body.Markup
		return e, nil
	}
	for {
		line := r.line()
		token, err := r.decoder.Token()
		if err != nil {
			return nil, r.explain(err)
		}
		switch token := token.(type) {
		case xml.EndElement:
			return e, nil
		case xml.CharData:
			e.text = append(e.text, token...)
		case xml.StartElement:
			child, err := r.element(token, line, depth+1)
			if err != nil {
				return nil, err
			}
			e.children = append(e.children, child)
		}
	}
}
