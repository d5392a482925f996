package steps

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/client"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/integration/hubtest"
	"github.com/sluicemq/sluice/internal/api"
)

// Every body that is sent to an encrypted destination has the first word, and any other the second.
const confidential, public = "CONFIDENTIAL", "UNRESTRICTED"

var members = []string{"ann", "bob", "cy"}

// extensions are what is switched on for one destination.
type extensions struct {
	key      string // or empty
	validate string // its on_reject, or empty
	retain   string // the mode, or empty

	signed, transform, link, audit, track bool
}

// A place is a destination, and what its records should hold.
type place struct {
	extensions
	name              string
	audited, retained []string
	tracked           string // the id of the last message that was
}

func (p *place) isChannel() bool { return strings.Contains(p.name, "sluice.channel.") }

// A world is a hub, and a model of what it owes.
type world struct {
	t        *testing.T
	random   *rand.Rand
	hub      *hubtest.Hub
	clients  map[string]user
	sabotage func(config string) string

	places    []*place
	keys      map[string]string
	signer    ed25519.PrivateKey
	dedicated bool // cy has a pair of mailboxes for the channel
	owed      map[string][]string
	sent      int
	story     []string
}

type brokenPromise string

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), hub: hubtest.New(t, ""), sabotage: func(config string) string { return config },
		places: []*place{{name: "/queue/jobs"}, {name: "/topic/news"}, {name: "/topic/sluice.channel.cases"}},
		keys:   map[string]string{"a": seal.Generate(), "b": seal.Generate()}, signer: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)),
		owed: map[string][]string{},
	}
	for _, p := range w.places {
		w.shuffle(p)
	}
	return w
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) chance(percent int) bool { return w.random.IntN(100) < percent }

func (w *world) tell(format string, args ...any) {
	w.story = append(w.story, fmt.Sprintf(format, args...))
}

func (w *world) insist(holds bool, format string, args ...any) {
	if !holds {
		panic(brokenPromise(fmt.Sprintf(format, args...)))
	}
}

func (w *world) must(err error) { w.insist(err == nil, "%v", err) }

// try lets play use the hub, then settles all accounts, and returns the promise that was broken, if any.
func (w *world) try(play func(*world)) (broken string) {
	defer func() {
		if caught := recover(); caught != nil {
			promise, ours := caught.(brokenPromise)
			if !ours {
				panic(caught)
			}
			broken = string(promise)
			w.t.Log(strings.Join(w.story, "\n"))
		}
	}()
	w.hub.Configure(w.config())
	w.hub.Start()
	w.connect()
	for _, name := range []string{"first", "second"} {
		s, err := w.clients["ops"].Subscribe(w.t.Context(), "/topic/news", &client.SubscribeOptions{Name: name, Durable: true})
		w.must(err)
		s.Close()
	}
	w.must(w.clients["ops"].Flush(w.t.Context()))
	play(w)
	w.checkSecrecy()
	for _, queue := range slices.Sorted(maps.Keys(w.owed)) {
		for len(w.owed[queue]) > 0 {
			w.take(queue, "ack")
		}
		w.take(queue, "ack")
	}
	for _, p := range w.places {
		w.checkRecords(p)
	}
	return ""
}

func (w *world) wander(steps int) {
	for range steps {
		switch n := w.random.IntN(100); {
		case n < 55:
			w.send(pick(w, w.places...), letter{
				sender: pick(w, members...), valid: w.chance(85), forged: w.chance(15), large: w.chance(3), inTransaction: w.chance(25), byOutbox: w.chance(50),
			})
		case n < 83 && len(w.owed) > 0:
			w.take(pick(w, slices.Sorted(maps.Keys(w.owed))...), pick(w, "ack", "ack", "requeue", "reject"))
		case n < 91:
			w.shuffle(pick(w, w.places...))
			w.reload()
		case n < 93:
			w.rotate()
		case n < 95:
			w.dedicate()
		case n < 97:
			w.checkRecords(pick(w, w.places...))
		default:
			w.restart()
		}
	}
}

func (w *world) shuffle(p *place) {
	p.extensions = extensions{
		key: pick(w, "", "a", "b"), validate: pick(w, "", "refuse", "dead-letter"),
		signed: w.chance(40), transform: w.chance(50), link: w.chance(30), audit: w.chance(50), track: w.chance(50),
	}
	if strings.HasPrefix(p.name, "/topic/") {
		p.retain = pick(w, "", "push", "pull")
	}
	w.tell("%s has %+v", p.name, p.extensions)
}

func (w *world) config() string {
	der, err := x509.MarshalPKIXPublicKey(w.signer.Public())
	w.must(err)
	verifier := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
	when := func(on bool, format string, args ...any) string {
		return map[bool]string{true: fmt.Sprintf(format+", ", args...)}[on]
	}
	var settings []any
	for _, p := range w.places {
		settings = append(settings, when(p.key != "", "encrypt: %s", p.key)+when(p.audit, "audit: {for: 1h}")+when(p.track, "track: {for: 1h}")+
			when(p.retain != "", "retain: {for: 1h, mode: %s}", p.retain)+"steps: ["+strings.TrimSuffix(
			when(p.signed, "{authenticate: {keys_inline: {notary: %q}, signer: any}}", verifier)+
				when(p.validate != "", `{validate: {json_schema_inline: '{"properties": {"n": {"type": "integer"}}}'}, on_reject: %s}`, p.validate)+
				when(p.transform, `{transform: {jq: ".seen = true"}}`)+when(p.link, "{link: {to: /queue/copies, keep: true}}"), ", ")+"]")
	}
	return w.sabotage(fmt.Sprintf(`encryption_keys: {a: %q, b: %q}
groups: {senders: {write: [/queue/jobs, /topic/news]}}
users:
  ops: {password: ops, admin: true}
  ann: {password: ann, groups: senders}
  bob: {password: bob, groups: senders}
  cy: {password: cy, groups: senders}
`, w.keys["a"], w.keys["b"]) + fmt.Sprintf(`queues: {dead: {}, jobs: {%s}}
topics: {news: {%s}}
community:
  members: {ann: {}, bob: {}, cy: {}}
  channels: {cases: {owner: ann, subscribers: [ann, bob, cy], %s}}
`, settings...))
}

func (w *world) connect() {
	w.clients = map[string]user{}
	for _, name := range append([]string{"ops"}, members...) {
		w.clients[name] = login(w.t, w.hub, name)
	}
}

// ask makes a request such as "GET /backup". What is not found is empty.
func (w *world) ask(as, line, body string) []byte {
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(w.t.Context(), method, w.hub.URL(api.Prefix+path), strings.NewReader(body))
	w.must(err)
	r.SetBasicAuth(as, as)
	r.Header.Set("Content-Type", "application/json")
	r.Close = true
	response, err := http.DefaultClient.Do(r)
	w.must(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	w.must(err)
	if response.StatusCode == http.StatusNotFound && method == http.MethodGet {
		return []byte("null")
	}
	w.insist(response.StatusCode < http.StatusMultipleChoices, "%s: %s", line, answer)
	return answer
}

func (w *world) reload() {
	w.hub.Configure(w.config())
	w.ask("ops", "POST /reload", "")
}

func (w *world) restart() {
	for _, c := range w.clients {
		c.Close()
	}
	killed := w.chance(60)
	w.tell("restart, killed: %v", killed)
	if killed {
		w.hub.Kill()
	} else {
		w.hub.Stop()
	}
	w.hub.Start()
	w.connect()
	w.checkSecrecy()
}

// rotate moves everything to one key, and destroys the other.
func (w *world) rotate() {
	kept, retired := "a", "b"
	if w.chance(50) {
		kept, retired = retired, kept
	}
	w.tell("retire the key %s", retired)
	for _, p := range w.places {
		if p.key != "" {
			p.key = kept
		}
	}
	w.reload()
	w.ask("ops", "POST /encryption/reencrypt?key="+kept, "")
	w.keys[retired] = seal.Generate()
	w.reload()
}

func (w *world) dedicate() {
	const own = "/queue/sluice.inbox.cy.cases"
	for len(w.owed[own]) > 0 {
		w.take(own, "ack")
	}
	delete(w.owed, own)
	w.ask("cy", "POST /community/"+map[bool]string{false: "dedicate", true: "undedicate"}[w.dedicated], `{"channel": "cases"}`)
	w.dedicated = !w.dedicated
	w.tell("dedicated: %v", w.dedicated)
}

// subscribers returns the queues that get what a sender sends to a place.
func (w *world) subscribers(p *place, sender string) (queues []string) {
	switch {
	case p.isChannel():
		for _, member := range members {
			if member == "cy" && sender != member && w.dedicated {
				queues = append(queues, "/queue/sluice.inbox.cy.cases")
			} else if member != sender {
				queues = append(queues, "/queue/sluice.inbox."+member)
			}
		}
	case strings.HasPrefix(p.name, "/topic/"):
		queues = []string{"/subscription/first", "/subscription/second"}
	default:
		queues = []string{p.name}
	}
	if p.link {
		queues = append(queues, "/queue/copies")
	}
	return queues
}

type letter struct {
	sender                                        string
	valid, forged, large, inTransaction, byOutbox bool
}

func (w *world) send(p *place, l letter) {
	w.sent++
	w.tell("send %d to %s: %+v", w.sent, p.name, l)
	n, text := fmt.Sprint(w.sent), map[bool]string{true: confidential, false: public}[p.key != ""]
	if l.large {
		text = strings.Repeat(text, 50_000)
	}
	if !l.valid {
		n = `"` + text[:len(public)] + n + `"` // which the reason for the rejection may quote
	}
	body := `{"n":` + n + `,"text":"` + text + `"}`
	id := fmt.Sprint("letter-", w.sent)
	err := w.post(p, l, id, body)
	switch {
	case p.signed && l.forged, p.validate == "refuse" && !l.valid:
		w.insist(err != nil, "%s was accepted", id)
		w.insist(strings.Contains(err.Error(), "rejected the message"), "%s: %v", id, err)
		return
	case p.validate != "" && !l.valid:
		w.must(err)
		w.owed["/queue/dead"] = append(w.owed["/queue/dead"], body)
		return
	case p.transform:
		body = strings.Replace(body, `,"text"`, `,"seen":true,"text"`, 1)
	}
	w.must(err)
	for _, queue := range w.subscribers(p, l.sender) {
		w.owed[queue] = append(w.owed[queue], body)
	}
	if p.audit {
		p.audited = append(p.audited, body)
	}
	if p.retain != "" {
		p.retained = append(p.retained, body)
	}
	if p.track {
		p.tracked = id
	}
}

func (w *world) post(p *place, l letter, id, body string) error {
	ctx, c, to, m := w.t.Context(), w.clients[l.sender], p.name, client.Text(body)
	encode := base64.RawURLEncoding.EncodeToString
	header := encode([]byte(`{"alg":"EdDSA"}`))
	if l.forged {
		body += " "
	}
	m.ID = id
	m.Properties.Set("jws", message.String(header+".."+encode(ed25519.Sign(w.signer, []byte(header+"."+encode([]byte(body)))))))
	if p.isChannel() && l.byOutbox {
		to = "/queue/sluice.outbox." + l.sender
		m.Properties.Set("channel", message.String("cases"))
	}
	if !l.inTransaction {
		return c.Send(ctx, to, m)
	}
	tx, err := c.Begin(ctx)
	w.must(err)
	defer tx.Rollback()
	if err := tx.Send(ctx, to, m); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// take checks that a queue gives the next message that it owes, or none if it owes none.
func (w *world) take(queue, outcome string) {
	ctx, reader := w.t.Context(), "ops"
	if inbox, ok := strings.CutPrefix(queue, "/queue/sluice.inbox."); ok {
		reader, _, _ = strings.Cut(inbox, ".")
	}
	c := w.clients[reader]
	d, err := c.Get(ctx, queue, "")
	w.must(err)
	var got, want string
	if d != nil {
		got = string(d.Body)
	}
	if len(w.owed[queue]) > 0 {
		want = w.owed[queue][0]
	}
	w.tell("%s %.20s from %s", outcome, got, queue)
	w.insist(got == want, "%s gave %.70q, want %.70q", queue, got, want)
	switch {
	case d == nil:
		return
	case outcome == "requeue":
		w.must(d.Requeue())
	case outcome == "reject" && queue != "/queue/dead" && len(got) < 1000: // a large one dies in the background
		w.must(d.Reject("it says " + got))
		w.owed[queue], w.owed["/queue/dead"] = w.owed[queue][1:], append(w.owed["/queue/dead"], got)
	default:
		w.must(d.Ack())
		w.owed[queue] = w.owed[queue][1:]
	}
	w.must(c.Flush(ctx))
}

func (w *world) checkRecords(p *place) {
	for record, want := range map[string][]string{"audit": p.audited, "retain": p.retained} {
		if record == "retain" && !strings.HasPrefix(p.name, "/topic/") {
			continue
		}
		var got []string
		for after := "0"; after != ""; {
			var page api.KeptPage
			w.must(json.Unmarshal(w.ask("ops", "GET /records/"+record+"/messages?limit=1000&after="+after+"&destination="+url.QueryEscape(p.name), ""), &page))
			for _, m := range page.Messages {
				got = append(got, string(m.Bytes()))
			}
			after = page.Next
		}
		w.insist(slices.Equal(got, want), "the record %s of %s has %.20q, want %.20q", record, p.name, got, want)
	}
	if p.retain != "" && len(p.retained) > 0 {
		s, err := w.clients["ops"].Subscribe(w.t.Context(), p.name, &client.SubscribeOptions{Offset: "first", AutoAck: true})
		w.must(err)
		defer s.Close()
		for _, want := range p.retained {
			d, err := s.Next(w.t.Context())
			w.must(err)
			w.insist(string(d.Body) == want, "from its first offset, %s gave %.70q, want %.70q", p.name, d.Body, want)
		}
	}
	if p.tracked != "" {
		journey := string(w.ask("ops", "GET /journeys?id="+p.tracked, ""))
		w.insist(strings.Contains(journey, `"accepted"`) && strings.Contains(journey, `"queued"`), "the journey of %s is %s", p.tracked, journey)
	}
}

// checkSecrecy reads the data folder, a backup and the log.
func (w *world) checkSecrecy() {
	texts := map[string]string{"a backup": string(w.ask("ops", "GET /backup", "")), "the log": w.hub.Log()}
	var folder strings.Builder
	w.must(filepath.WalkDir(w.hub.DataDir(), func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path) // a folder, or a block that has just been purged
		folder.Write(data)
		return nil
	}))
	texts["the data folder"] = folder.String()
	for where, text := range texts {
		w.insist(!strings.Contains(text, confidential), "%s has a body in clear", where)
		for _, key := range w.keys {
			raw, _ := base64.StdEncoding.DecodeString(key)
			w.insist(!strings.Contains(text, key) && !strings.Contains(text, string(raw)), "%s has a key", where)
		}
	}
}
