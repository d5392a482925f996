package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// maxValues bounds a file with every alias written out.
	maxValues = 1_000_000
	maxDepth  = 64
)

type nodeKind uint8

const (
	nullNode nodeKind = iota
	scalarNode
	listNode
	mappingNode
)

// A node is a YAML value with aliases and merge keys resolved. A scalar is the
// text that was written: the field that receives it decides its type.
type node struct {
	kind    nodeKind
	line    int
	text    string
	quoted  bool
	sealed  bool // from outside the file
	stored  bool // read from the journal
	secret  bool // decoded into a secret setting
	braces  bool // a mapping written {like: this}
	items   []*node
	entries []entry
	weight  int // how many values it holds, itself included
	// index gives each key's place in entries. Only a mapping that Set has made large has one.
	index map[string]int
}

// find returns a key's place in entries, or -1. n may be nil.
func (n *node) find(key string) int {
	if n == nil {
		return -1
	}
	if n.index == nil {
		return slices.IndexFunc(n.entries, func(e entry) bool { return e.key == key })
	}
	if i, found := n.index[key]; found {
		return i
	}
	return -1
}

// addKey adds a key that has no value yet, and returns its place in entries.
func (n *node) addKey(key string) int {
	const indexFrom = 32
	n.entries = append(n.entries, entry{key: key, value: &node{}})
	if n.index == nil && len(n.entries) >= indexFrom {
		n.index = map[string]int{}
	}
	for i := len(n.index); n.index != nil && i < len(n.entries); i++ {
		n.index[n.entries[i].key] = i
	}
	return len(n.entries) - 1
}

type entry struct {
	key   string
	line  int
	value *node
}

// parse returns nil after a fault that leaves the file's structure unknown.
func (f *file) parse(data []byte) *node {
	if len(data) > MaxFileSize {
		f.fault(1, fmt.Sprintf("the file is larger than %d MiB", MaxFileSize>>20))
		return nil
	}
	text, _, err := transform.String(unicode.BOMOverride(encoding.Nop.NewDecoder()), string(data))
	if err != nil {
		f.fault(1, "the file is not text; save it as UTF-8")
		return nil
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) || strings.ContainsAny(line, "\x00\uFFFD") {
			f.fault(i+1, "this line is not UTF-8 text; save the file as UTF-8")
			return nil
		}
	}
	tokens := lexer.Tokenize(text)
	if line := tooDeep(tokens); line > 0 {
		f.fault(line, fmt.Sprintf("values nest more than %d deep", maxDepth))
		return nil
	}
	tree, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		f.syntaxFault(err, lines)
		return nil
	}
	return f.document(tree)
}

// tooDeep returns the line where nesting passes the limit, or 0. It runs before
// the parser, whose memory grows with the square of the depth.
func tooDeep(tokens token.Tokens) int {
	brackets, dashes := 0, 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(brackets-1, 0)
		case token.SequenceEntryType, token.MappingKeyType:
			dashes++
		default:
			dashes = 0
		}
		if brackets+dashes > maxDepth {
			return t.Position.Line
		}
	}
	return 0
}

// syntaxFault never quotes the line, which may hold a password.
func (f *file) syntaxFault(err error, lines []string) {
	line, text := 1, "this is not valid YAML"
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		line = min(max(syntax.GetToken().Position.Line, 1), len(lines))
		text += ": " + syntax.GetMessage()
	}
	for i, source := range lines[:min(line+1, len(lines))] {
		content := strings.TrimLeft(source, " \t\u00a0")
		if indent := source[:len(source)-len(content)]; content != "" && content[0] != '#' && i+2 >= line {
			if strings.Contains(indent, "\t") {
				f.fault(i+1, "this line is indented with a tab; YAML allows only spaces")
				return
			}
			if strings.Contains(content, ":\u00a0") {
				f.fault(i+1, "this line has a no-break space after a colon; type an ordinary space in its place")
				return
			}
		}
	}
	switch source := lines[line-1]; {
	case strings.HasPrefix(source, "```"):
		text += "; remove the Markdown fence around it"
	case strings.Contains(source, "${"):
		text += `; inside { } or [ ], write a variable in quotes, as "${NAME}"`
	case strings.Contains(source, "{{"):
		text += `; write a template in quotes, as "{{.name}}"`
	case strings.Contains(source, "*"):
		text += `; write text that starts with * in quotes`
	}
	f.fault(line, text)
}

func (f *file) document(tree *ast.File) *node {
	r := resolver{file: f, anchors: map[string]*node{}}
	root := &node{line: 1}
	for _, doc := range tree.Docs {
		if _, directive := doc.Body.(*ast.DirectiveNode); doc.Body == nil || directive {
			continue
		}
		if root.kind != nullNode {
			f.fault(lineOf(doc.Body), "a second YAML document starts here; remove the --- before it")
			return nil
		}
		root = r.resolve(doc.Body, 0)
	}
	if r.failed {
		return nil
	}
	return root
}

type resolver struct {
	file    *file
	anchors map[string]*node
	failed  bool
	full    bool
}

func lineOf(n ast.Node) int { return n.GetToken().Position.Line }

func (r *resolver) fail(at ast.Node, text string) *node {
	r.file.fault(lineOf(at), text)
	r.failed = true
	return &node{line: lineOf(at)}
}

func (r *resolver) resolve(from ast.Node, depth int) *node {
	if depth > maxDepth {
		return r.fail(from, fmt.Sprintf("values nest more than %d deep", maxDepth))
	}
	n := &node{line: lineOf(from), weight: 1}
	switch from := from.(type) {
	case *ast.NullNode:
	case *ast.AnchorNode:
		n = r.resolve(from.Value, depth+1)
		r.anchors[from.Name.GetToken().Value] = n
	case *ast.AliasNode:
		n = r.anchors[from.Value.GetToken().Value]
		if n == nil {
			return r.fail(from, "no anchor above has this alias's name; write text that starts with * in quotes")
		}
	case *ast.TagNode:
		if from.Start.Value != "!!str" {
			return r.fail(from, "YAML tags are not supported; write text that starts with ! in quotes")
		}
		*n = *r.resolve(from.Value, depth+1)
		n.quoted = true
	case *ast.MappingKeyNode:
		return r.resolve(from.Value, depth+1)
	case *ast.LiteralNode:
		n.kind, n.text, n.quoted = scalarNode, from.Value.Value, true
	case *ast.SequenceNode:
		n.kind = listNode
		for _, value := range from.Values {
			item := r.resolve(value, depth+1)
			n.items = append(n.items, item)
			r.grow(n, item, value)
		}
	case *ast.MappingNode:
		n.braces = from.IsFlowStyle
		r.mapping(n, from.Values, depth)
	case *ast.MappingValueNode:
		r.mapping(n, []*ast.MappingValueNode{from}, depth)
	default:
		t := from.GetToken()
		n.kind, n.text = scalarNode, t.Value
		n.quoted = t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType
	}
	return n
}

// grow adds a child's weight to n, and reports whether the file is within bounds.
func (r *resolver) grow(n, child *node, at ast.Node) bool {
	n.weight = min(n.weight+child.weight, maxValues+1)
	if n.weight > maxValues && !r.full {
		r.full = true
		r.fail(at, fmt.Sprintf("with its aliases written out, the file has more than %d values", maxValues))
	}
	return !r.full
}

func (r *resolver) mapping(n *node, pairs []*ast.MappingValueNode, depth int) {
	n.kind = mappingNode
	seen := map[string]int{}
	var merged []*node
	for _, pair := range pairs {
		value := r.resolve(pair.Value, depth+1)
		if fits := r.grow(n, value, pair.Key); !fits {
			return
		}
		if pair.Key.IsMergeKey() {
			sources := value.items
			if value.kind != listNode {
				sources = []*node{value}
			}
			for _, source := range sources {
				if source.kind != mappingNode && !r.failed {
					r.fail(pair.Key, "<< takes a mapping or a list of mappings")
				}
			}
			merged = append(merged, sources...)
			continue
		}
		key, line := r.resolve(pair.Key, depth+1), lineOf(pair.Key)
		if key.kind == nullNode {
			key = &node{kind: scalarNode, text: pair.Key.GetToken().Value}
		}
		switch first, again := seen[key.text]; {
		case key.kind != scalarNode:
			r.fail(pair.Key, `a key must be text; write a template in quotes, as "{{.name}}"`)
		case strings.HasPrefix(key.text, "\u00a0") && !key.quoted:
			r.fail(pair.Key, "this line is indented with no-break spaces; type ordinary spaces in their place")
		case again:
			r.file.fault(line, fmt.Sprintf("the key %q is already on line %d", key.text, first))
		default:
			seen[key.text] = line
			n.entries = append(n.entries, entry{key: key.text, line: line, value: value})
		}
	}
	for _, source := range merged {
		for _, e := range source.entries {
			if _, overridden := seen[e.key]; !overridden {
				seen[e.key] = e.line
				n.entries = append(n.entries, e)
			}
		}
	}
}
