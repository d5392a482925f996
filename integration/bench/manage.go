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

	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

// ask makes a request such as "GET /messages" of a hub's API.
func (b broker) ask(line, body string, answer io.Writer) error {
	return b.askWith(line, strings.NewReader(body), answer)
}

func (b broker) askWith(line string, body io.Reader, answer io.Writer) error {
	method, path, _ := strings.Cut(line, " ")
	ctx, cancel := context.WithTimeout(context.Background(), hubtest.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://guest:guest@"+b.Addr("http")+api.Prefix+path, body)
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
func manage(t *trial, b broker, count int) []figure {
	exactly(count).run(t, b, "-mode", "fill")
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
		chill(t, b)
		// Writing 5 sets the peak resident size back to the present one.
		t.check(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", b.Pid()), []byte("5"), 0))
		before, start := b.memory(t, "VmRSS"), time.Now()
		slowest := slowestDuring(t, send, func() { t.check(work.do()) })
		if work.name != "idle" {
			figures = append(figures, less(work.name+", s", time.Since(start).Seconds()), less(work.name+", MiB added", b.memory(t, "VmHWM")-before))
		}
		figures = append(figures, milliseconds(work.name+", slowest send to another queue", slowest))
	}

	var page, none api.MessagePage
	var changed api.MessagesChanged
	t.check(errors.Join(json.Unmarshal(first.Bytes(), &page), json.Unmarshal(selected.Bytes(), &none), json.Unmarshal(moved.Bytes(), &changed)))
	if len(page.Messages) != min(count, 50) || len(none.Messages) != 0 || int(exported) != count || changed.Messages != count {
		t.Fatalf("of %d messages, the first page had %d, the selector picked %d, %d were exported and %d moved", count, len(page.Messages), len(none.Messages), exported, changed.Messages)
	}
	return figures
}

type lineCount int

func (c *lineCount) Write(p []byte) (int, error) {
	*c += lineCount(bytes.Count(p, []byte("\n")))
	return len(p), nil
}
