package stomp

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestConnectedNamesTheAgreement(t *testing.T) {
	r := newRig(t, policy.Config{})
	for connect, want := range map[string][]string{
		"CONNECT\n\n\x00": {"version:1.0", "heart-beat:0,0"},
		"STOMP\r\naccept-version:1.0,1.1\r\nhost:mq.example.org\r\nheart-beat:0,10\r\n\r\n\x00":                  {"version:1.1", "heart-beat:1000,0"},
		"CONNECT\naccept-version:1.2\nlogin:guest\npasscode:guest\nheart-beat:90000,0\ncontent-length:0\n\n\x00": {"version:1.2", "heart-beat:0,90000"},
	} {
		p := r.dial()
		p.raw(connect)
		if f := p.expect("CONNECTED", want...); f.Get("session") == "" || !strings.Contains(f.Get("server"), "activemq") {
			t.Errorf("got %q", f.Headers)
		}
	}
}

func TestFramesEndInOneLineFeedUnlessTurnedOff(t *testing.T) {
	for newline, end := range map[bool]string{true: "\x00\n", false: "\x00"} {
		r := newRig(t, policy.Config{})
		r.server.Settings.TrailingNewline = &newline
		p := r.dial()
		p.raw("CONNECT\n\n\x00SEND\ndestination:q\nreceipt:1\n\nx\x00DISCONNECT\nreceipt:2\n\n\x00")
		got, err := io.ReadAll(p.conn)
		if want := "\n\n" + end + "RECEIPT\nreceipt-id:1\n\n" + end + "RECEIPT\nreceipt-id:2\n\n" + end; err != nil || !strings.HasSuffix(string(got), want) {
			t.Errorf("got %q, %v", got, err)
		}
		_ = p.conn.Close()
	}
}

func TestARefusedConnectSaysWhy(t *testing.T) {
	r := newRig(t, policy.Config{})
	r.connect("client-id:taken")
	for text, cause := range map[string]string{
		"SEND\ndestination:q\n\n\x00":              "must be CONNECT",
		"GET / HTTP/1.1\r\n\r\n":                   "unknown command",
		"CONNECT\nlogin:guest\npasscode:x\n\n\x00": "wrong user name or password",
		"CONNECT\nheart-beat:often\n\n\x00":        "heart-beat",
		"CONNECT\nclient-id:taken\n\n\x00":         "in use",
		"CONNECT\ncontent-length:1000000\n\n":      "too large",
	} {
		p := r.dial()
		p.raw(text)
		p.refused(cause)
	}
	p := r.dial()
	p.frame("CONNECT", "accept-version:2.0")
	p.refused("supported versions", "version:1.0,1.1,1.2")
}

func TestABadFrameEndsOnlyItsConnection(t *testing.T) {
	r := newRig(t, policy.Config{Limits: policy.Limits{MaxMessageSize: 1 << 20}})
	bystander := r.connect()
	for text, cause := range map[string]string{
		"SEND":                                           "needs the header destination",
		"SEND destination:/nowhere/q":                    "not a destination",
		"SEND destination:/amq/queue/x":                  "no queue 'x'",
		"SEND destination:/exchange/x":                   "no exchange 'x'",
		"SEND destination:q priority:x":                  "priority",
		"SEND destination:q user-id:root":                "authenticated user",
		"SEND destination:q transaction:x":               "no transaction",
		"SEND destination:q a:\\t":                       "escape",
		"SEND destination:q content-length:1048577":      "too large",
		"SUBSCRIBE destination:q":                        "needs the header id",
		"SUBSCRIBE id:1 destination:/amq/queue/x":        "no queue 'x'",
		"SUBSCRIBE id:1 destination:q ack:never":         "client-individual",
		"SUBSCRIBE id:1 destination:q selector:a>":       "selector",
		"SUBSCRIBE id:1 destination:q browser:x":         "browser",
		"SUBSCRIBE id:1 destination:q prefetch-count:-1": "prefetch-count",
		"SUBSCRIBE id:0 destination:q":                   "already a subscription",
		"UNSUBSCRIBE id:1":                               "no subscription",
		"UNSUBSCRIBE":                                    "needs the header id",
		"ACK":                                            "needs the header id",
		"ACK id:x":                                       "message-id",
		"ACK id:999999":                                  "not awaiting",
		"BEGIN transaction:t":                            "already begun",
		"COMMIT transaction:x":                           "no transaction",
		"CONNECT":                                        "already connected",
		"BEGIN transaction:" + strings.Repeat("t", 1025): "1024 bytes",
		"MESSAGE": "server's frame",
	} {
		p, words := r.connect(), strings.Fields(text)
		p.do("SUBSCRIBE", "id:0", "destination:other")
		p.do("BEGIN", "transaction:t")
		p.frame(words[0], append(words[1:], "receipt:bad")...)
		p.refused(cause, "receipt-id:bad")
	}
	bystander.send("q", "still served")
	r.holds("q", "still served")
}

func TestTheErrorReachesAClientThatKeepsSending(t *testing.T) {
	p := newRig(t, policy.Config{}).connect()
	p.raw("SEND\ndestination:q\nreceipt:good\n\n\x00SEND\nbig:" + strings.Repeat("x", 8<<20))
	p.expect("RECEIPT", "receipt-id:good")
	p.refused("65536 bytes", "receipt-id")
}

func TestWholeFramesCountWhenTheClientStopsShort(t *testing.T) {
	r := newRig(t, policy.Config{})
	p := r.connect()
	p.raw("SEND\ndestination:q\nreceipt:1\n\nwhole\x00SEND\ndestination:q\n\ncut")
	must(t, p.conn.(*net.TCPConn).CloseWrite())
	p.expect("RECEIPT")
	p.refused("middle of a frame")
	r.holds("q", "whole")
}

func TestVirtualHostsAreApart(t *testing.T) {
	r := newRig(t, policy.Config{Hosts: map[string]policy.HostConfig{"shop": {}}})
	shop := r.connect("host:shop")
	shop.send("q", "for the shop")
	r.connect("host:localhost").send("q", "for the default")
	r.holds("q", "for the default")
	shop.do("SUBSCRIBE", "id:0", "destination:q")
	shop.message("for the shop")
}

func TestRightsApplyToLiveConnections(t *testing.T) {
	r := newRig(t, policy.Config{})
	grant := func(read ...string) {
		users := map[string]access.Account{}
		if len(read) > 0 {
			users["ann"] = access.Account{Password: `a:\n`, Grants: access.Grants{Rights: access.Rights{Read: read, Create: read}}}
		}
		r.setUsers(access.Config{Users: users})
		must(t, r.Configure(policy.Config{}))
	}
	login := func() *peer { return r.connect("login:ann", `passcode:a:\n`) }
	grant("/queue/a", "/queue/b")
	anonymous, sender, consumer, idle := r.dial(), login(), login(), login()
	anonymous.frame("CONNECT")
	anonymous.refused("required")
	sender.frame("SEND", "destination:a")
	sender.refused("no write right")
	consumer.do("SUBSCRIBE", "id:0", "destination:a")
	grant("/queue/b")
	consumer.refused("no read right", "subscription:0")
	grant()
	idle.refused("deleted")
}

func TestACertificateIsALogin(t *testing.T) {
	r, ca := newRig(t, policy.Config{}), hubtest.NewCA(t)
	r.setUsers(access.Config{Guest: true, Users: map[string]access.Account{"till": {Admin: true}}})
	dial := func(name string) *peer {
		near, far := r.sockets()
		return r.attach(
			tls.Client(near, &tls.Config{RootCAs: ca.Pool(), ServerName: "localhost", Certificates: []tls.Certificate{ca.Client(name).TLS}}),
			tls.Server(far, &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS}, ClientCAs: ca.Pool(), ClientAuth: tls.VerifyClientCertIfGiven}))
	}
	p := dial("till")
	p.login()
	p.send("q", "signed", "JMSXUserID:root")
	p.do("SUBSCRIBE", "id:0", "destination:q")
	p.message("signed", "JMSXUserID:till")
	p = dial("stranger")
	p.frame("CONNECT")
	p.refused("login refused")
}

// onFakeClock runs test with pipes in place of sockets.
func onFakeClock(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, policy.Config{})
		r.piped = true
		test(t, r)
	})
}

func TestTimeLimits(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.server.Settings.DefaultHeartbeat = 7 * time.Second
		endsAfter := func(p *peer, want time.Duration, cause string) {
			t.Helper()
			start := time.Now()
			p.expect("ERROR", "message:"+cause)
			if got := time.Since(start); got != want {
				t.Errorf("%s after %v, want %v", cause, got, want)
			}
		}
		p := r.dial()
		p.raw("CONNECT\n")
		endsAfter(p, 10*time.Second, "no login within 10s; send CONNECT, ending in a blank line and a NUL byte")

		const stopped = "the client's heartbeats stopped"
		p = r.connect("heart-beat:1000,0")
		for range 20 {
			time.Sleep(1900 * time.Millisecond)
			p.raw("\n")
		}
		endsAfter(p, 2*time.Second, stopped)
		endsAfter(r.connect("accept-version:1.0"), 14*time.Second, stopped)

		p = r.connect("heart-beat:0,0")
		time.Sleep(time.Minute)
		p.disconnect()
	})
}

// silentFor returns how many heartbeats arrive in that time, and fails on anything else.
func (p *peer) silentFor(d time.Duration) int {
	p.t.Helper()
	_ = p.conn.SetReadDeadline(time.Now().Add(d))
	got, _ := io.ReadAll(p.conn)
	if strings.Trim(string(got), "\n") != "" {
		p.t.Fatalf("got %q too early", got)
	}
	return len(got)
}

func TestReceiptsWaitForTheDiskButHeartbeatsDoNot(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		p := r.connect("heart-beat:0,1000")
		release := r.Disk("/").Hold()
		p.frame("SEND", "destination:q", "receipt:1")
		if beats := p.silentFor(5100 * time.Millisecond); beats != 10 {
			t.Errorf("got %d heartbeats", beats)
		}
		release()
		p.expect("RECEIPT", "receipt-id:1")

		p.do("SUBSCRIBE", "id:0", "destination:q", "ack:client")
		id := p.message("")
		release = r.Disk("/").Hold()
		p.frame("ACK", id)
		p.frame("DISCONNECT", "receipt:bye")
		p.silentFor(8 * time.Second)
		release()
		p.expect("RECEIPT", "receipt-id:bye")
	})
}

func TestAFailedDiskGivesAnErrorAndNoReceipt(t *testing.T) {
	r := newRig(t, policy.Config{})
	p := r.connect()
	r.Disk("/").Fail(errors.New("bad sector"))
	p.frame("SEND", "destination:q", "receipt:1")
	p.refused("bad sector")
}

func TestStoppingSendsWhatIsOwedAndThenTheReason(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		p, deaf := r.connect(), r.connect()
		deaf.frame("BEGIN", "transaction:t", "receipt:never read")
		release := r.Disk("/").Hold()
		p.frame("SEND", "destination:q", "receipt:1")
		synctest.Wait()
		r.stop()
		release()
		p.expect("RECEIPT", "receipt-id:1")
		p.refused("the hub is stopping")
		r.serving.Wait()
	})
}

func TestAConsumerMayStopReadingForALongJob(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		p := r.connect()
		p.do("SUBSCRIBE", "id:0", "destination:q", "ack:client")
		r.Send(&message.Message{Destination: message.Queue("q"), Body: []byte("next job")})
		time.Sleep(10 * time.Minute)
		p.do("ACK", p.message("next job", "redelivered"))
	})
}

func TestSettingsThatMeanNothingAreRefused(t *testing.T) {
	must(t, Settings{DefaultHeartbeat: time.Second, AllowedOrigins: []string{"https://*.example.org"}}.Validate())
	for key, s := range map[string]Settings{
		"default_heartbeat: ": {DefaultHeartbeat: time.Millisecond},
		"prefetch: ":          {Prefetch: -1},
		"allowed_origins: ":   {AllowedOrigins: []string{"https://example.org/"}},
	} {
		if err := s.Validate(); err == nil || !strings.HasPrefix(err.Error(), key) {
			t.Errorf("%s%v", key, err)
		}
	}
}
