package config_test

import (
	"crypto/sha256"
	"encoding/json"
	"testing"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/gateway/config"
)

func parseValue(t *testing.T, text string) config.Section {
	t.Helper()
	value, err := config.ParseValue([]byte(text))
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return value
}

func TestWrittenYAMLReadsBackTheSame(t *testing.T) {
	for _, text := range []string{
		"", " ", "007", "1.10", "null", "True", "~", "a: b", "# x", "*", "{{.x}}", "a\nb\n", "\t\x01", `"\'`, "é😀\u2028", "<<", "-", "a/b.c", "\uFFFD", "\u00a0x", "\x7f\u0085",
	} {
		quoted, _ := json.Marshal(text)
		value := parseValue(t, `{"k": [{`+string(quoted)+`: `+string(quoted)+`, "n": [[1, -2.5], [], {}, true, null]}]}`)
		if back := parseValue(t, string(value.YAML())); string(back.JSON()) != string(value.JSON()) {
			t.Errorf("%s came back as %s", value.JSON(), back.JSON())
		}
	}
}

func TestAPatchMergesMappingsAndReplacesAllElse(t *testing.T) {
	old := parseValue(t, "\ufeffa: {b: 1, c: 2}\r\nd: [1, 2]\r\ne: x\r\n")
	got := old.Patched(parseValue(t, "{\n\t\"a\": {\"b\": null}, \"d\": [3], \"e\": {\"f\": \"\\/\"}\n}"))
	if want := `{"a":{"c":2},"d":[3],"e":{"f":"/"}}`; string(got.JSON()) != want || !old.At("a", "b").Present() {
		t.Errorf("got %s, want %s; the original is now %s", got.JSON(), want, old.JSON())
	}
}

func TestASealedValueNamesNoProgramPathOrVariable(t *testing.T) {
	for text, allowed := range map[string]bool{"run: [ls]": false, "file: a": false, "text: ${HOME}": false, "text: $${HOME}": true} {
		var settings struct {
			Part struct {
				Run  []string `yaml:"run" setting:"program"`
				File string   `yaml:"file" setting:"path"`
				Text string   `yaml:"text"`
			} `yaml:"part"`
		}
		root := config.Mapping()
		root.Set(root.Seal(parseValue(t, text)), "part")
		if root.Decode(&settings) != allowed {
			t.Errorf("%s: %v", text, root.Err())
		}
	}
}

func TestAFingerprintCountsQuotesOnlyWhereTheyChangeAType(t *testing.T) {
	fingerprint := func(value config.Section) [sha256.Size]byte {
		var settings struct {
			Properties message.Properties `yaml:"properties"`
		}
		return value.Fingerprint(func() { value.Decode(&settings) })
	}
	given := parseValue(t, "properties: {region: north, code: 007, n: 5, ratio: 1.5, ok: true}")
	if stored := parseValue(t, string(given.JSON())); fingerprint(stored) != fingerprint(given) {
		t.Errorf("%s has another fingerprint once it is stored", given.JSON())
	}
	for _, text := range []string{"5", "1.5", "true"} {
		if fingerprint(parseValue(t, "properties: {p: "+text+"}")) == fingerprint(parseValue(t, "properties: {p: '"+text+"'}")) {
			t.Errorf("%s has the same fingerprint in quotes", text)
		}
	}
}
