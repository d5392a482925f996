//go:build interop

package console

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestTheChatExample(t *testing.T) {
	pages := http.NewServeMux()
	site := httptest.NewServer(pages)
	defer site.Close()
	hub := hubtest.Start(t, strings.ReplaceAll(hubtest.ReadFile(t, "examples", "chat", "sluice.yaml"), "http://127.0.0.1:8000", site.URL))
	pages.Handle("/", http.FileServer(http.Dir(filepath.Dir(hub.Example("chat/index.html")))))
	pages.Handle("/node_modules/", http.FileServer(http.Dir("../stomp")))

	windows := []*tab{open(t, hub), open(t, hub)}
	for _, window := range windows {
		window.do("open the chat", chromedp.Navigate(site.URL))
		window.focus("input", "line")
	}
	for i, line := range []string{"<b>hello</b>", "hello yourself"} {
		windows[i].fill("line", line+kb.Enter)
		windows[0].sees(line)
		windows[1].sees(line)
	}
}
