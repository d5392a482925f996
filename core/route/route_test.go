package route

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/sluicemq/sluice/core/message"
)

var kinds = []Kind{Direct, Fanout, Topic, Headers}

type fields map[string]message.Value

func (f fields) properties() (p message.Properties) {
	for name, value := range f {
		p.Set(name, value)
	}
	return p
}

func mustAdd(t testing.TB, r *Router[int], key string, args message.Properties, target int) {
	if err := r.Add(key, args, target); err != nil {
		t.Fatal(err)
	}
}

func TestParseKind(t *testing.T) {
	for _, kind := range kinds {
		if got, ok := ParseKind(string(kind)); !ok || got != kind {
			t.Errorf("ParseKind(%q) = %q, %v", kind, got, ok)
		}
	}
	if _, ok := ParseKind("Topic"); ok {
		t.Error("kinds are case-sensitive")
	}
}

func TestTopicWildcards(t *testing.T) {
	for _, c := range []struct {
		pattern    string
		hits, miss []string
	}{
		{"", []string{""}, []string{"a", "."}},
		{"*", []string{"a", "*", "#"}, []string{"", "a.b", "."}},
		{"#", []string{"", "a", "a.b", "."}, nil},
		{"a.#", []string{"a", "a.", "a.b.c"}, []string{"", "ab", "b.a"}},
		{"a.*", []string{"a.", "a.b"}, []string{"a", "a.b.c"}},
		{"*.*", []string{".", "a.b"}, []string{"", "a"}},
		{"#.*.#", []string{"a", "a.b.c"}, []string{""}},
		{"a..b", []string{"a..b"}, []string{"a.b", "a.x.b"}},
		{"a*.b#", []string{"a*.b#"}, []string{"ax.b"}},
		{"a.>", []string{"a.>"}, []string{"a.b"}},
		{"a.b", []string{"a.b"}, []string{"a.*", "#", "A.b"}},
		{strings.Repeat("#.a.", 60) + "b", []string{strings.Repeat("a.", 127) + "b"}, []string{strings.Repeat("a.", 127) + "c"}},
	} {
		r := New[int](Topic)
		mustAdd(t, r, c.pattern, nil, 1)
		for want, keys := range [][]string{c.miss, c.hits} {
			for _, key := range keys {
				if got := r.Route(key, nil, nil); len(got) != want {
					t.Errorf("binding %q gives %d copies of key %q, want %d", c.pattern, len(got), key, want)
				}
			}
		}
	}
}

func TestHeaders(t *testing.T) {
	one, two, text, str := message.Int(1), message.Int(2), message.Text, message.String
	for name, c := range map[string]struct {
		args, sent fields
		want       bool
	}{
		"all is the default":     {fields{"a": one, "b": two}, fields{"a": one}, false},
		"all met":                {fields{"a": one, "b": two}, fields{"a": one, "b": two, "c": one}, true},
		"all of nothing":         {fields{"x-match": str("all")}, nil, true},
		"any of nothing":         {fields{"x-match": str("any")}, fields{"a": one}, false},
		"any gives one copy":     {fields{"x-match": str("any"), "a": one, "b": two}, fields{"a": one, "b": two}, true},
		"all ignores x-":         {fields{"x-a": one}, nil, true},
		"any ignores x-":         {fields{"x-match": str("any"), "x-a": one}, fields{"x-a": one}, false},
		"all-with-x":             {fields{"x-match": str("all-with-x"), "x-a": one}, nil, false},
		"x-match is no header":   {fields{"x-match": str("all-with-x"), "x-a": one}, fields{"x-a": one}, true},
		"any-with-x":             {fields{"x-match": text("any-with-x"), "x-a": one}, fields{"x-a": one}, true},
		"void is presence":       {fields{"a": {}}, fields{"a": two}, true},
		"void needs presence":    {fields{"a": {}}, fields{"b": two}, false},
		"null is no text":        {fields{"a": text("x")}, fields{"a": {}}, false},
		"integer widths":         {fields{"a": message.SizedInt(message.KindUint8, 1)}, fields{"a": one}, true},
		"float widths":           {fields{"a": message.Float32(1.5)}, fields{"a": message.Float(1.5)}, true},
		"integer is no float":    {fields{"a": one}, fields{"a": message.Float(1)}, false},
		"string is no number":    {fields{"a": one}, fields{"a": str("1")}, false},
		"text spells a number":   {fields{"a": message.Float(1.5)}, fields{"a": text("1.50")}, true},
		"bound text, too":        {fields{"a": text("1")}, fields{"a": one}, true},
		"text spells a boolean":  {fields{"a": message.Bool(true)}, fields{"a": text("true")}, true},
		"text is a string":       {fields{"a": str("1")}, fields{"a": text("1")}, true},
		"strings are exact":      {fields{"a": str("1")}, fields{"a": text("01")}, false},
		"bytes are a string":     {fields{"a": str("x")}, fields{"a": message.Bytes([]byte("x"))}, true},
		"large integers differ":  {fields{"a": message.Int(1 << 60)}, fields{"a": text("1152921504606846977")}, false},
		"arrays compare in full": {fields{"a": message.Array(one, two)}, fields{"a": message.Array(one, two)}, true},
	} {
		r := New[int](Headers)
		mustAdd(t, r, "", c.args.properties(), 1)
		if got := r.Route("", c.sent.properties(), nil); len(got) > 1 || (len(got) == 1) != c.want {
			t.Errorf("%s: got %v, want a match: %v", name, got, c.want)
		}
	}
}

func TestRefusedBindingsChangeNothing(t *testing.T) {
	r := New[int](Headers)
	mustAdd(t, r, "k", nil, 1)
	if err := r.Add("k", fields{"x-match": message.String("some")}.properties(), 2); err == nil || !strings.Contains(err.Error(), `"some"`) {
		t.Errorf("a bad x-match gives %v", err)
	}
	if r.Add("k", nil, 1) == nil {
		t.Error("a target was bound twice")
	}
	r.Remove("other", 1)
	r.Remove("k", 2)
	if got := r.Route("", nil, []int{9}); r.Len() != 1 || !slices.Equal(got, []int{9, 1}) {
		t.Errorf("%d bindings route to %v", r.Len(), got)
	}
}

func TestBindingsOutliveTheCallersBuffer(t *testing.T) {
	for _, kind := range kinds {
		buffer := []byte("key")
		text := unsafe.String(&buffer[0], len(buffer))
		r := New[int](kind)
		mustAdd(t, r, text, fields{text: message.String(text)}.properties(), 1)
		clear(buffer)
		if got := r.Route("key", fields{"key": message.String("key")}.properties(), nil); len(got) != 1 {
			t.Errorf("%s: got %v", kind, got)
		}
	}
}

func wordsMatch(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return wordsMatch(pattern[1:], key) || len(key) > 0 && wordsMatch(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && wordsMatch(pattern[1:], key[1:])
}

type sample struct {
	key  string
	args message.Properties
}

func randomSample(random *rand.Rand) (s sample) {
	values := []message.Value{
		{}, message.Int(1), message.Float(1), message.String("1"), message.Text("1"), message.Text("1.0"),
		message.Bool(true), message.Text("true"), message.String("x"),
	}
	var key []string
	for range random.IntN(5) {
		key = append(key, []string{"a", "b", "", "*", "#"}[random.IntN(5)])
		s.args = append(s.args, message.Property{Name: []string{"a", "b", "x-c"}[random.IntN(3)], Value: values[random.IntN(len(values))]})
	}
	s.key = strings.Join(key, ".")
	s.args.Set("x-match", message.String([]string{"all", "any", "all-with-x", "any-with-x"}[random.IntN(4)]))
	return s
}

func (s sample) takes(kind Kind, sent sample) bool {
	switch kind {
	case Direct:
		return s.key == sent.key
	case Topic:
		return wordsMatch(words(s.key), words(sent.key))
	case Headers:
		r, _ := newHeaderBinding(s.args, 0)
		return r.matches(sent.args)
	default:
		return true
	}
}

func TestAgreesWithTryingEveryBinding(t *testing.T) {
	for _, kind := range kinds {
		random := rand.New(rand.NewPCG(1, 2))
		r, twin, bound := New[int](kind), New[int](kind), map[int]sample{}
		for range 1500 {
			target := random.IntN(200)
			if s, ok := bound[target]; ok {
				r.Remove(s.key, target)
				twin.Remove(s.key, target)
				delete(bound, target)
			} else {
				s = randomSample(random)
				mustAdd(t, r, s.key, s.args, target)
				mustAdd(t, twin, s.key, s.args, target)
				bound[target] = s
			}
			sent := randomSample(random)
			var want []int
			for target, s := range bound {
				if s.takes(kind, sent) {
					want = append(want, target)
				}
			}
			got := r.Route(sent.key, sent.args, nil)
			if again := twin.Route(sent.key, sent.args, nil); !slices.Equal(got, again) {
				t.Fatalf("%s: the same history gives %v and %v", kind, got, again)
			}
			slices.Sort(got)
			slices.Sort(want)
			if !slices.Equal(got, want) || r.Len() != len(bound) {
				t.Fatalf("%s: %v goes to %v, want %v", kind, sent, got, want)
			}
		}
		for target, s := range bound {
			r.Remove(s.key, target)
		}
		if left := branches(r); left != 0 {
			t.Errorf("%s: %d branches outlive their bindings", kind, left)
		}
	}
}

func branches(r *Router[int]) int {
	switch table := r.table.(type) {
	case direct[int]:
		return len(table)
	case *topic[int]:
		if table.root.star != nil || table.root.hash != nil {
			return 1
		}
		return len(table.root.literal)
	case *headers[int]:
		return len(table.root.children) + len(table.bindings)
	}
	return len(r.Route("", nil, nil))
}

func numbered(n int) sample {
	return sample{"orders." + strconv.Itoa(n) + ".#", message.Properties{
		{Name: "app", Value: message.String("shop")}, {Name: "customer", Value: message.Text(strconv.Itoa(n))},
	}}
}

func filled(t testing.TB, kind Kind, count int) *Router[int] {
	r := New[int](kind)
	for n := range count {
		s := numbered(n)
		mustAdd(t, r, s.key, s.args, n)
	}
	return r
}

func TestRouteDoesNotAllocate(t *testing.T) {
	for _, kind := range kinds {
		r, sent, into := filled(t, kind, 50), numbered(7), make([]int, 0, 50)
		if n := testing.AllocsPerRun(100, func() { into = r.Route(sent.key, sent.args, into[:0]) }); n != 0 || !slices.Contains(into, 7) {
			t.Errorf("%s: %v allocations to find %v", kind, n, into)
		}
	}
}

func BenchmarkRouter(b *testing.B) {
	for _, kind := range kinds {
		for _, count := range []int{10_000, 100_000} {
			r, sent := filled(b, kind, count), numbered(count/2)
			b.Run(fmt.Sprintf("rebind/%s/%d", kind, count), func(b *testing.B) {
				for b.Loop() {
					r.Remove(sent.key, count/2)
					mustAdd(b, r, sent.key, sent.args, count/2)
				}
			})
			if kind == Fanout {
				continue
			}
			b.Run(fmt.Sprintf("route/%s/%d", kind, count), func(b *testing.B) {
				var into []int
				for b.Loop() {
					into = r.Route(sent.key, sent.args, into[:0])
				}
			})
		}
	}
}
