//go:build interop

// Package console drives the web console in headless Chromium, as an operator would.
package console

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// A tab is one browser with the console open. A script error, or anything that
// the content security policy blocks, fails its test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, hub *hubtest.Hub) *tab {
	// The sandbox needs rights that containers lack, and the only page is the hub's.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.NoSandbox, chromedp.DisableGPU,
		chromedp.WindowSize(1400, 1000), chromedp.StartTimeout(hubtest.Patience), chromedp.WSURLReadTimeout(hubtest.Patience))
	allocator, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	var watching sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		watching.Wait()
	})
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("cannot start Chromium, which integration/install provides: %v", err)
	}
	messages := chromedp.Console(ctx)
	watching.Go(func() {
		for m, err := range messages {
			// The browser also logs each refusal by the API, some of which the tests ask for.
			if err == nil && (m.Type == chromedp.ConsoleException || m.Type == "error") && !strings.HasPrefix(m.Text, "Failed to load resource") {
				t.Errorf("the browser reports: %s", m.Text)
			}
		}
	})
	b := &tab{t, ctx}
	b.do("open the console", chromedp.Navigate(hub.URL("/")))
	return b
}

func (b *tab) do(what string, steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, hubtest.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatalf("cannot %s: %v", what, err)
	}
}

// top is the script's name for what the user can reach: the last dialog, or else the page.
const top = `([...document.querySelectorAll('dialog[open]')].at(-1) ?? document.body)`

// until waits for a script, in which each %s is an argument as a literal, to be true.
func (b *tab) until(what, script string, arguments ...string) {
	b.t.Helper()
	literals := make([]any, len(arguments))
	for i, argument := range arguments {
		literals[i], _ = json.Marshal(argument) // a string always has a JSON form
	}
	ctx, cancel := context.WithTimeout(b.ctx, hubtest.Patience)
	defer cancel()
	if _, err := chromedp.Run(ctx, chromedp.Poll[bool]("Boolean("+fmt.Sprintf(script, literals...)+")", chromedp.WithPollingTimeout(0))); err != nil {
		text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.t.Fatalf("waiting for %s: %v; the page says:\n%s", what, err, text)
	}
}

func (b *tab) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(text, "document.body.innerText.includes(%s)", text)
	}
}

func (b *tab) lists(rows int) {
	b.t.Helper()
	b.until(fmt.Sprint(rows, " rows"), fmt.Sprint("document.querySelectorAll('tbody tr').length === ", rows))
}

// focus waits until the first control with that text, label or name has the keyboard.
func (b *tab) focus(kinds, label string) {
	b.t.Helper()
	b.until("a control for "+label, `[...`+top+`.querySelectorAll(%s)]
		.filter((e) => [e.textContent, e.name].includes(%[2]s) || e.ariaLabel?.startsWith(%[2]s))
		.some((e) => (e.focus(), e === document.activeElement))`, kinds, label)
}

// press works a button or a link by keyboard.
func (b *tab) press(label string) {
	b.t.Helper()
	b.focus("a, button", label)
	b.do("press "+label, chromedp.KeyEvent(kb.Enter))
}

func (b *tab) tick(label string) {
	b.t.Helper()
	b.focus("input", label)
	b.do("tick "+label, chromedp.KeyEvent(" "))
}

// fill types over what a field holds.
func (b *tab) fill(name, text string) {
	b.t.Helper()
	b.focus("input, textarea", name)
	b.until("the selection", "document.activeElement.select() ?? true")
	b.do("type in "+name, chromedp.KeyEvent(text))
}

// confirm sends a dialog's form, and waits for the news of its outcome.
func (b *tab) confirm(label, outcome string) {
	b.t.Helper()
	b.press(label)
	b.sees(outcome)
}

func (b *tab) logIn(user, password string) {
	b.t.Helper()
	b.fill("user", user)
	b.fill("password", password+kb.Enter)
}
