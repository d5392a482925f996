package rabbitapi

import (
	"net/url"
	"testing"
)

func TestColumnsPickFieldsAtAnyDepth(t *testing.T) {
	const row = `{"a":"x\",\\","b":{"c":[1,{"d":":}"}],"e":null},"f":[{"g":1,"h":2},{"h":3}]}`
	for names, want := range map[string]string{
		"":          row,
		"a,none":    `{"a":"x\",\\"}`,
		"b.e,f.g":   `{"b":{"e":null},"f":[{"g":1},{}]}`,
		"b.e,b":     `{"b":{"c":[1,{"d":":}"}],"e":null}}`,
		"b,b.e":     `{"b":{"c":[1,{"d":":}"}],"e":null}}`,
		"b.c.other": `{"b":{"c":[1,{}]}}`,
	} {
		wanted, err := parseColumns(url.Values{"columns": {names}})
		if got := string(wanted.appendTo(nil, []byte(row))); err != nil || got != want {
			t.Errorf("%q gives %s, want %s: %v", names, got, want, err)
		}
	}
}
