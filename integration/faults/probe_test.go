package faults

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/smtp"
	"regexp"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	native "github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/integration/hubtest"
)

// An attempt goes as far as n, and returns the refusal, if there is one.
type attempt func(t *testing.T, n int) string

type limit struct {
	name string
	most int
	says string // a part of the refusal
	try  attempt
}

// reach goes up to each limit, and then one further.
func reach(t *testing.T, limits []limit) {
	for _, limit := range limits {
		t.Run(limit.name, func(t *testing.T) {
			if refusal := limit.try(t, limit.most); refusal != "" {
				t.Errorf("%d was refused: %.300q", limit.most, refusal)
			}
			hubtest.Contains(t, limit.try(t, limit.most+1), limit.says)
		})
	}
}

func x(n int) string { return strings.Repeat("x", n) }

// series formats each number below n, with commas between.
func series(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

// together makes n calls, many at a time, and returns the first error.
func together(n int, call func(i int) error) error {
	const callers = 200
	var calls sync.WaitGroup
	errs := make([]error, n)
	for first := range callers {
		calls.Go(func() {
			for i := first; i < n; i += callers {
				errs[i] = call(i)
			}
		})
	}
	calls.Wait()
	return cmp.Or(errs...)
}

// A probe makes attempts on a hub.
type probe struct{ hub *hubtest.Hub }

func (p probe) stomp(frames func(n int) string) attempt {
	return func(t *testing.T, n int) string {
		c := login(t, p.hub)
		for answer := c.ask(frames(n) + "DISCONNECT\nreceipt:end\n\n\x00"); !strings.Contains(answer, "receipt-id:end"); answer = c.next() {
			if !strings.HasPrefix(answer, "RECEIPT") {
				return answer
			}
		}
		return ""
	}
}

func (p probe) repeated(format string) attempt {
	return p.stomp(func(n int) string {
		var frames strings.Builder
		for i := range n {
			fmt.Fprintf(&frames, format, i)
		}
		return frames.String()
	})
}

func (p probe) publish(message func(n int) amqp.Publishing) attempt {
	return func(t *testing.T, n int) string {
		conn, err := amqp.Dial(p.hub.AMQPURL())
		hubtest.Must(t, err)
		defer conn.Close()
		channel, err := conn.Channel()
		hubtest.Must(t, err)
		closed := channel.NotifyClose(make(chan *amqp.Error, 1))
		hubtest.Must(t, channel.Confirm(false))
		if confirm, err := channel.PublishWithDeferredConfirm("amq.topic", "a", false, false, message(n)); err == nil && confirm.Wait() {
			return ""
		}
		return fmt.Sprint(<-closed)
	}
}

func (p probe) native(do func(t *testing.T, c *native.Client, n int) error) attempt {
	return func(t *testing.T, n int) string {
		c, err := native.Dial(t.Context(), "sluice://guest:guest@"+p.hub.Addr("native"), nil)
		hubtest.Must(t, err)
		defer c.Close()
		if err := do(t, c, n); err != nil {
			return err.Error()
		}
		return ""
	}
}

func (p probe) mail(mail func(n int) (to []string, text string)) attempt {
	return func(_ *testing.T, n int) string {
		to, text := mail(n)
		if err := smtp.SendMail(p.hub.Addr("smtp"), nil, "sender@example.org", to, []byte(text)); err != nil {
			return err.Error()
		}
		return ""
	}
}

func (p probe) rest(ask func(n int) (line, body string)) attempt {
	return func(t *testing.T, n int) string {
		line, body := ask(n)
		return request(t, p.hub, "guest", line, body)
	}
}

// accrue is for what outlasts an attempt: the next goes on from there.
func (p probe) accrue(user string, ask func(i int) (line, body string)) attempt {
	made := 0
	return func(t *testing.T, n int) string {
		for ; made < n; made++ {
			line, body := ask(made)
			if refusal := request(t, p.hub, user, line, body); refusal != "" {
				return refusal
			}
		}
		return ""
	}
}

var receiverID = regexp.MustCompile(`"id":\s*"([^"]*)"`)

// request returns the API's refusal of a line such as "GET /status", if there is one.
func request(t *testing.T, hub *hubtest.Hub, user, line, body string) string {
	t.Helper()
	if status, answer := respond(t, hub, user, line, body); status >= 300 {
		return fmt.Sprint(status, " ", answer)
	}
	return ""
}

// respond logs in as a user whose password is its name.
func respond(t *testing.T, hub *hubtest.Hub, user, line, body string) (status int, answer string) {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequest(method, hub.URL("/api/v1"+path), strings.NewReader(body))
	hubtest.Must(t, err)
	request.SetBasicAuth(user, user)
	if strings.HasPrefix(body, "{") {
		request.Header.Set("Content-Type", "application/json")
	}
	// The refusal comes in place of the 100 Continue, before any of the body.
	request.Header.Set("Expect", "100-continue")
	response, err := (&http.Transport{ExpectContinueTimeout: hubtest.Patience, DisableKeepAlives: true}).RoundTrip(request)
	hubtest.Must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	hubtest.Must(t, err)
	return response.StatusCode, string(text)
}
