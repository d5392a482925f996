package messages

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

func numbers(page api.MessagePage) (all []int) {
	for _, m := range page.Messages {
		n, _ := strconv.Atoi(*m.Body)
		all = append(all, n)
	}
	return all
}

func TestPagesCoverAQueueForwardsAndBackwardsInEveryOrder(t *testing.T) {
	t.Parallel()
	guest := guestOf(t, "")
	guest.fill("q", 53)
	byK := func(a, b int) int { return cmp.Or(a*7%5-b*7%5, a-b) }
	for sort, compare := range map[string]func(a, b int) int{"": cmp.Compare[int], "k": byK, "-k": func(a, b int) int { return byK(b, a) }} {
		var want []int
		for n := 3; n < 53; n++ {
			want = append(want, n)
		}
		slices.SortFunc(want, compare)
		query := "destination=q&selector=n>2&limit=7&sort=" + sort + "&cursor="
		page := guest.page(query)
		forwards := numbers(page)
		if page.Previous != "" {
			t.Errorf("sort %q: the first page has one before it", sort)
		}
		for page.Next != "" {
			page = guest.page(query + page.Next)
			forwards = append(forwards, numbers(page)...)
		}
		backwards := numbers(page)
		for page.Previous != "" {
			page = guest.page(query + page.Previous)
			backwards = append(numbers(page), backwards...)
		}
		if !slices.Equal(forwards, want) || !slices.Equal(backwards, want) {
			t.Errorf("sort %q:\nforwards  %v\nbackwards %v\nwant      %v", sort, forwards, backwards, want)
		}
	}
}

func TestACursorOutlivesItsMessageButNotItsIdleTime(t *testing.T) {
	t.Parallel()
	guest := guestOf(t, "")
	guest.fill("q", 5)
	next := guest.page("destination=q&limit=2").Next
	guest.do(200, "POST /messages/delete", `{"destination": "q", "selector": "n < 3"}`)
	guest.hub.Restart()
	if got := numbers(guest.page("destination=q&cursor=" + next)); !slices.Equal(got, []int{3, 4}) {
		t.Errorf("got %v", got)
	}
	hubtest.Contains(t, guest.do(422, "GET /messages?destination=q&sort=n&cursor="+next, ""), "another browse")
	guest.do(422, "GET /messages?destination=q&cursor=nonsense", "")
	brief := guest.page("destination=q&limit=1&idle=1ms").Next
	hubtest.Eventually(t, "the cursor lapses", func() bool {
		response, err := guest.request("GET /messages?destination=q&cursor="+brief, "")
		return err == nil && response.Body.Close() == nil && response.StatusCode == 410
	})
	hubtest.Contains(t, guest.hub.CLI("changes"), "delete", "/queue/q", "3 messages where n < 3")
}

func TestLargeBodiesShortenAPageUnlessTheyAreCut(t *testing.T) {
	t.Parallel()
	guest := guestOf(t, "")
	for range 3 {
		guest.do(200, "POST /messages?destination=q", strings.Repeat("é", 3<<19))
	}
	if page := guest.page("destination=q"); len(page.Messages) != 1 || page.Next == "" {
		t.Errorf("a page of whole bodies has %d", len(page.Messages))
	}
	page := guest.page("destination=q&max_body=3")
	if m := page.Messages[2]; *m.Body != "é" || !m.Truncated || m.Size != 3<<20 {
		t.Errorf("got %+v", m)
	}
	if lines := strings.Count(guest.hub.CLI("browse", "q", "--json"), "\n"); lines != 3 {
		t.Errorf("browse printed %d lines", lines)
	}
}

func TestAUserSeesAndChangesOnlyWhatItMayRead(t *testing.T) {
	t.Parallel()
	hub := hubtest.Start(t, `users: {root: {password: r, admin: true}, shop: {password: s, read: [/queue/mine]}, eye: {password: e, monitor: true}}`)
	root, shop, eye := user{t, hub, "root:r"}, user{t, hub, "shop:s"}, user{t, hub, "eye:e"}
	root.fill("mine", 1)
	root.fill("other", 1)
	if page := shop.page(""); len(page.Messages) != 1 || page.Messages[0].Queue != "/queue/mine" {
		t.Errorf("shop sees %+v", page)
	}
	id := root.page("destination=other").Messages[0].ID
	shop.do(404, "GET /messages/"+id+"/body", "")
	shop.do(403, "GET /messages/export?destination=other", "")
	shop.do(403, "POST /messages/purge", `{"destination": "other"}`)
	shop.do(403, "POST /messages/move", `{"destination": "mine", "to": "other"}`)
	shop.do(403, "POST /messages/import?destination=mine", "{}")
	shop.do(403, "GET /events?destination=other", "")
	hubtest.Contains(t, shop.do(200, "POST /messages/batch?destination=other", "{}"), `"accepted":0`, `"status":403`)
	eye.do(403, "GET /messages?destination=mine", "")
}

func TestASubscriptionsMessagesMoveButNotTheOneInFlight(t *testing.T) {
	t.Parallel()
	guest := guestOf(t, "")
	receiver := guest.receiver("destination=/topic/news&subscription=s&lease=1h")
	for _, body := range []string{"0", "1", "2"} {
		guest.do(200, "POST /messages?destination=/topic/news", body)
	}
	guest.do(200, receiver+"/fetch?wait=1m", "")
	hubtest.Contains(t, guest.hub.CLI("browse", "/topic/news"), "/subscription/s", "unacknowledged (guest 127.0.0.1:")
	hubtest.Contains(t, guest.hub.CLI("move", "/subscription/s", "q"), "Moved 2 messages", "Left alone: 1 ")
	if got := numbers(guest.page("destination=q")); !slices.Equal(got, []int{1, 2}) {
		t.Errorf("got %v", got)
	}
	hubtest.Contains(t, guest.do(200, "POST /messages/import?destination=/subscription/s", `{"body": "3"}`), `"messages":1`)
}
