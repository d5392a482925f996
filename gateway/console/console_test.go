package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

func get(target string) *httptest.ResponseRecorder {
	mux := http.NewServeMux()
	Register(mux)
	answer := httptest.NewRecorder()
	mux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, target, nil))
	return answer
}

var reference = regexp.MustCompile(`(?:href|src)="(console/[^"]+)"|from '([^']+)'`)

func TestThePageReachesEveryFileAndNoOther(t *testing.T) {
	reached := map[string]bool{}
	var visit func(target string)
	visit = func(target string) {
		if reached[target] {
			return
		}
		reached[target] = true
		answer := get(target)
		if answer.Code != http.StatusOK || answer.Header().Get("Content-Type") == "" {
			t.Errorf("%s: status %d, type %q", target, answer.Code, answer.Header().Get("Content-Type"))
		}
		for _, match := range reference.FindAllStringSubmatch(answer.Body.String(), -1) {
			visit(path.Join(path.Dir(target), match[1]+match[2]))
		}
	}
	visit("/")

	err := fs.WalkDir(assets, "assets", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && name != "assets/index.html" && !reached[strings.Replace(name, "assets", "/console", 1)] {
			t.Errorf("nothing uses %s", name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyFilesAreServed(t *testing.T) {
	for _, target := range []string{"/console/", "/console/pages", "/console/missing.js", "/console/..%2Fconsole.go", "/app.js"} {
		if code := get(target).Code; code != http.StatusNotFound {
			t.Errorf("%s: status %d", target, code)
		}
	}
}

func TestThePolicyAllowsNothingInlineOrForeign(t *testing.T) {
	got := get("/").Header().Get("Content-Security-Policy")
	if !strings.HasPrefix(got, "default-src 'none';") {
		t.Errorf("the policy is %q", got)
	}
	for directive := range strings.SplitSeq(got, "; ") {
		if _, sources, _ := strings.Cut(directive, " "); sources != "'self'" && sources != "'none'" && sources != "'script'" {
			t.Errorf("the policy has %q", directive)
		}
	}
}
