package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/sluicemq/sluice/internal/api"
)

// ask makes a request such as "GET /messages" of a hub's API.
func (b broker) ask(line, body string, answer io.Writer) error {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(context.Background(), method, "http://guest:guest@"+b.Addr("http")+api.Prefix+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", line, response.Status)
	}
	_, err = io.Copy(answer, response.Body)
	return err
}

// manage measures an operator's work on a long queue, while another queue is in use.
func (l load) manage(t *trial, b broker) []figure {
	l.run(t, b, "-mode", "fill")
	count := scaled(l.messages)
	send := func() error { return b.ask("POST /messages?destination=other", "x", io.Discard) }
	t.check(send())

	var first, selected, moved bytes.Buffer
	var exported lineCount
	start := time.Now()
	t.check(b.ask("GET /messages?destination=mqload", "", &first))
	figures := []figure{less("first page, ms", time.Since(start).Seconds()*1000)}
	for _, work := range []struct {
		name string
		do   func() error
	}{
		{"idle", func() error { time.Sleep(time.Second); return nil }},
		{"selective browse", func() error { return b.ask("GET /messages?destination=mqload&selector=JMSType='none'", "", &selected) }},
		{"export", func() error { return b.ask("GET /messages/export?destination=mqload", "", &exported) }},
		{"move", func() error { return b.ask("POST /messages/move", `{"destination": "mqload", "to": "moved"}`, &moved) }},
	} {
		// Writing 5 sets the peak resident size back to the present one.
		t.check(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", b.Pid()), []byte("5"), 0))
		before, start := b.memory(t, "VmRSS"), time.Now()
		slowest, err := slowestDuring(work.do, send)
		t.check(err)
		if work.name != "idle" {
			figures = append(figures, less(work.name+", s", time.Since(start).Seconds()), less(work.name+", MiB added", b.memory(t, "VmHWM")-before))
		}
		figures = append(figures, less(work.name+", slowest send to another queue, ms", slowest.Seconds()*1000))
	}

	var page, none api.MessagePage
	var changed api.MessagesChanged
	t.check(errors.Join(json.Unmarshal(first.Bytes(), &page), json.Unmarshal(selected.Bytes(), &none), json.Unmarshal(moved.Bytes(), &changed)))
	if len(page.Messages) != min(count, 50) || len(none.Messages) != 0 || int(exported) != count || changed.Messages != count {
		t.Fatalf("of %d messages, the first page had %d, the selector picked %d, %d were exported and %d moved", count, len(page.Messages), len(none.Messages), exported, changed.Messages)
	}
	return figures
}

// slowestDuring repeats probe for as long as work takes.
func slowestDuring(work, probe func() error) (slowest time.Duration, err error) {
	ended := make(chan error, 1)
	go func() { ended <- work() }()
	for {
		start := time.Now()
		if err := probe(); err != nil {
			return 0, err
		}
		slowest = max(slowest, time.Since(start))
		select {
		case err := <-ended:
			return slowest, err
		case <-time.After(5 * time.Millisecond):
		}
	}
}

type lineCount int

func (c *lineCount) Write(p []byte) (int, error) {
	*c += lineCount(bytes.Count(p, []byte("\n")))
	return len(p), nil
}
