package joram

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/sluicemq/sluice/gateway/migrate/internal/draft"
)

const maxDepth = 32

// An element knows its place, and which of its parts have been read.
type element struct {
	at         draft.Place
	name       string
	attributes []*setting
	children   []*element
	hasText    bool
	read       bool
}

// A setting is an attribute or a property.
type setting struct {
	at          draft.Place
	name, value string
	read        bool
}

var (
	declaration = regexp.MustCompile(`^\s*<\?xml[^>]*\sencoding\s*=\s*["']([^"']+)["']`)
	// Joram's guide prints its examples with these two faults, and files are copied from it.
	curlyQuotes = regexp.MustCompile(`=[“”]([^“”"<>]*)[“”]`)
	ampersand   = regexp.MustCompile(`&(#?\w+;)?`)
)

// parse returns an element that holds those of the file, which may be a fragment.
func (c *converter) parse(file draft.File) (*element, error) {
	declared := encoding.Nop
	if match := declaration.FindSubmatch(file.Data); match != nil && !bytes.HasPrefix(bytes.ToLower(match[1]), []byte("utf")) {
		var err error
		declared, err = htmlindex.Get(string(match[1]))
		if err != nil {
			return nil, draft.Place{File: file.Name, Line: 1}.Errorf("the encoding %q is unknown; save the file as UTF-8", match[1])
		}
	}
	text, err := file.Text(declared)
	if err != nil {
		return nil, err
	}
	root, at, err := decode(file.Name, text)
	if err == nil {
		return root, nil
	}
	repaired := ampersand.ReplaceAllStringFunc(curlyQuotes.ReplaceAllString(text, `="$1"`), func(found string) string {
		if found == "&" {
			return "&amp;"
		}
		return found
	})
	c.Notef(at, `this is not well-formed XML; curly quotes around values are read as ", and a bare & as itself`)
	root, at, err = decode(file.Name, repaired)
	if err != nil {
		if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
			err = errors.New(syntax.Msg)
		}
		return nil, at.Errorf("this is not valid XML: %v", err)
	}
	return root, nil
}

// decode also returns where it stopped. It fetches no DTD and expands no entity of the file's own.
func decode(name, text string) (*element, draft.Place, error) {
	decoder := xml.NewDecoder(strings.NewReader(text))
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	at := draft.Place{File: name, Line: 1}
	open := []*element{{at: at}}
	for {
		start := at
		token, err := decoder.Token()
		at.Line, _ = decoder.InputPos()
		if errors.Is(err, io.EOF) {
			return open[0], at, nil
		} else if err != nil {
			return nil, at, err
		}
		switch parent := open[len(open)-1]; token := token.(type) {
		case xml.StartElement:
			if len(open) > maxDepth {
				return nil, at, errors.New("elements nest more than 32 deep")
			}
			e := &element{at: start, name: token.Name.Local}
			for _, a := range token.Attr {
				e.attributes = append(e.attributes, &setting{at: start, name: a.Name.Local, value: a.Value})
			}
			parent.children, open = append(parent.children, e), append(open, e)
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			parent.hasText = parent.hasText || len(bytes.TrimSpace(token)) > 0
		}
	}
}

// readSetting marks the settings of that name as read, and returns the last, which is
// the one that counts, or an empty one.
func readSetting(settings []*setting, name string) *setting {
	found := &setting{name: name}
	for _, s := range settings {
		if s.name == name {
			s.read, found = true, s
		}
	}
	return found
}

func (e *element) attribute(name string) *setting { return readSetting(e.attributes, name) }

func (e *element) get(name string) string { return e.attribute(name).value }

// each marks the children of that name as read, and returns them.
func (e *element) each(name string) []*element {
	var found []*element
	for _, child := range e.children {
		if child.name == name {
			child.read, found = true, append(found, child)
		}
	}
	return found
}

func (e *element) properties() []*setting {
	var found []*setting
	for _, p := range e.each("property") {
		found = append(found, &setting{at: p.at, name: p.get("name"), value: p.get("value")})
	}
	return found
}

// skip marks all of an element that is reported as a whole.
func (e *element) skip() { e.attributes, e.children, e.hasText = nil, nil, false }

// unread reports all that nothing has asked for, below an element that was read.
func (c *converter) unread(e *element) {
	for _, a := range e.attributes {
		if !a.read {
			c.Notef(e.at, "<%s>: the attribute %q has no counterpart, and is left out", e.name, a.name)
		}
	}
	if e.hasText && e.name == "" {
		c.Notef(e.at, "the text outside the elements is left out")
	} else if e.hasText {
		c.Notef(e.at, "<%s>: the text inside it is left out", e.name)
	}
	for _, child := range e.children {
		if child.read {
			c.unread(child)
		} else {
			c.Notef(child.at, "<%s> has no counterpart, and is left out with all that it holds", child.name)
		}
	}
}

func (c *converter) unreadProperties(properties []*setting, subject string) {
	for _, p := range properties {
		switch {
		case p.read:
		case strings.HasPrefix(p.name, "jms_joram_interceptors"):
			c.Notef(p.at, "%s: the Java classes in %q are left out; write steps in their place", subject, p.name)
		default:
			c.Notef(p.at, "%s: the property %q has no counterpart, and is left out", subject, p.name)
		}
	}
}
