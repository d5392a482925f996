package httpapi_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/broker/brokertest"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/internal/httpapi"
)

type withDeadlines struct{ http.ResponseWriter }

func (withDeadlines) SetReadDeadline(time.Time) error  { return nil }
func (withDeadlines) SetWriteDeadline(time.Time) error { return nil }

func post(t *testing.T, body string, length int) *httpapi.Call {
	request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	request.ContentLength = int64(length)
	return httpapi.NewCall(t.Context(), withDeadlines{httptest.NewRecorder()}, request)
}

func TestABodyIsReadWholeUpToItsLimit(t *testing.T) {
	const limit = 1 << 20
	hub := brokertest.New(t, policy.Config{})
	for _, size := range []int{0, 1, 511, 512, 513, 300 << 10, limit, limit + 1} {
		for _, announced := range []int{size, -1} {
			arrival, text := hub.Arrival(), strings.Repeat("0123456", size/7+1)[:size]
			body, err := post(t, text, announced).ReadMessageBody(arrival, limit)
			arrival.Release()
			if size > limit && httpapi.StatusOf(err) != http.StatusRequestEntityTooLarge || size <= limit && (err != nil || string(body.Body()) != text) {
				t.Errorf("%d bytes, announced as %d: %v", size, announced, err)
			}
		}
	}
}

func TestOnlyLargeMessagesWaitForMemory(t *testing.T) {
	line := func(size int) string { return fmt.Sprintf("{\"body\": %q}\n", strings.Repeat("x", size)) }
	asBody := func(c *httpapi.Call, hub *brokertest.Hub) error {
		_, err := c.ReadMessageBody(hub.Arrival(), 1<<30)
		return err
	}
	asFile := func(c *httpapi.Call, hub *brokertest.Hub) error {
		for _, err := range c.ReadMessageFile(hub.Broker) {
			if err != nil {
				return err
			}
		}
		return nil
	}
	for name, test := range map[string]struct {
		read  func(*httpapi.Call, *brokertest.Hub) error
		body  string
		waits bool
	}{
		"a large body":              {asBody, line(400 << 10), true},
		"a small body":              {asBody, line(100 << 10), false},
		"a file with a large one":   {asFile, line(400 << 10), true},
		"a long file of small ones": {asFile, strings.Repeat(line(10<<10), 100), false},
	} {
		synctest.Test(t, func(t *testing.T) {
			hub, read := brokertest.New(t, policy.Config{}), make(chan error, 1)
			release := hub.FillMemory()
			go func() { read <- test.read(post(t, test.body, len(test.body)), hub) }()
			if hub.SendersWait() != test.waits {
				t.Errorf("%s: want waiting to be %v", name, test.waits)
			}
			release()
			if err := <-read; err != nil {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
}
