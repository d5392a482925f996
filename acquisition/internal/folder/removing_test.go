package folder_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/declare"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/naming"
	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/internal/remote/remotetest"
)

// removingFTP removes each file that it has sent, and then lets ending choose the reply.
func removingFTP(options remotetest.FTPOptions, ending func(p *place, reply string) string) func(*testing.T) *place {
	return func(t *testing.T) (p *place) {
		options := options
		options.Rewrite = func(command, name, reply string) string {
			if command != "RETR" || os.Remove(filepath.Join(p.dir, name)) != nil || ending == nil {
				return reply
			}
			return ending(p, reply)
		}
		p = overFTP(options)(t)
		return p
	}
}

// removingSFTP removes a file at that request for it, which it answers with that status.
func removingSFTP(at string, status uint32) func(*testing.T) *place {
	return func(t *testing.T) *place {
		return onSFTP(t, remotetest.QuirkySFTP(t, remotetest.SFTPOptions{Refuse: func(request, name string) uint32 {
			if request == at && os.Remove(name) == nil {
				return status
			}
			return 0
		}}))
	}
}

// removingPlaces remove each file once it has been read, as gateways for managed file transfer do.
var removingPlaces = map[string]func(*testing.T) *place{
	"ftp":                 removingFTP(remotetest.FTPOptions{}, nil),
	"ftp with MLSD":       removingFTP(remotetest.FTPOptions{MLSD: true}, nil),
	"ftp that then fails": removingFTP(remotetest.FTPOptions{}, func(*place, string) string { return "451 Local error" }),
	"ftp that hangs up": removingFTP(remotetest.FTPOptions{}, func(p *place, reply string) string {
		p.setDown(true)
		p.setDown(false)
		return reply
	}),
	"sftp":                  removingSFTP("close", 0),
	"sftp that fails close": removingSFTP("close", remotetest.NoSuchFile),
	"sftp that hides what is open": func(t *testing.T) *place {
		var open atomic.Value
		return onSFTP(t, remotetest.QuirkySFTP(t, remotetest.SFTPOptions{Refuse: func(request, name string) uint32 {
			switch {
			case request == "open":
				open.Store(name)
			case name != open.Load():
			case strings.HasSuffix(request, "stat"):
				_ = os.Remove(name)
				return remotetest.Failure
			case request == "close":
				_ = os.Remove(name)
			}
			return 0
		}}))
	},
}

func TestAFileThatTheServerRemovesOnceItIsReadArrives(t *testing.T) {
	for name, open := range removingPlaces {
		for _, after := range []string{"keep", "delete", "move"} {
			t.Run(name+" "+after, func(t *testing.T) {
				t.Parallel()
				p := open(t)
				p.settings.After = after
				if after == "move" {
					p.moveTo("done")
				}
				want := map[string]string{"a": "one", "b": strings.Repeat("large", 50_000), "c": "three"}
				for name, content := range want {
					p.write(name, content)
				}
				harness := p.start()
				harness.Poll()
				if harness.Waiting() != len(want) {
					t.Fatalf("%d of %d files came; the flow is %+v", harness.Waiting(), len(want), harness.Flow.Status())
				}
				for _, m := range harness.Receive(len(want)) {
					if name := sourcetest.Property(m, "file_name"); string(m.Body) != want[name] {
						t.Errorf("%s has %d bytes", name, len(m.Body))
					}
				}
				harness.ExpectNoMore()
				if !harness.Flow.Status().Healthy {
					t.Errorf("%+v", harness.Flow.Status())
				}
			})
		}
	}
}

func TestRemovedFilesAreNotDroppedForWantOfASubscriber(t *testing.T) {
	t.Parallel()
	p := removingPlaces["ftp"](t)
	for _, name := range []string{"a", "b", "c"} {
		p.write(name, name)
	}
	harness := sourcetest.NewHarness(t, p.scheme, p.config, policy.Config{})
	queue, topic := harness.Options.To, message.Topic("unheard")
	harness.Options.To = topic
	harness.Start().Await("the flow to say why it waits", func(s flow.Status) bool { return strings.Contains(s.Error, "no subscriber") })
	session := harness.Hub.Session()
	must(t, session.Ensure(queue))
	must(t, session.Bind(declare.BindingSpec{Exchange: topic.Exchange, Key: topic.Key, To: queue.Key}))
	harness.Options.To = queue // where the harness looks
	expect(t, harness, "a", "b", "c")
}

func TestAFileArrivesThoughItsServerGoesDownAfterSendingIt(t *testing.T) {
	t.Parallel()
	p := removingFTP(remotetest.FTPOptions{}, func(p *place, reply string) string {
		p.setDown(true)
		return reply
	})(t)
	p.write("a", "the only copy")
	harness := p.start()
	harness.Await("the outage", func(s flow.Status) bool { return s.State == flow.Retrying })
	if harness.Waiting() != 1 {
		t.Fatal("the file was thrown away")
	}
}

func TestTheNextFileOfTheSameNameDoesNotCostTheFirst(t *testing.T) {
	t.Parallel()
	var followed atomic.Bool
	p := removingFTP(remotetest.FTPOptions{}, func(p *place, reply string) string {
		if !followed.Swap(true) {
			p.write("a", "the second")
		}
		return reply
	})(t)
	p.settings.After = "delete"
	p.write("a", "first")
	expect(t, p.start(), "a", "a")
}

func TestWhatCameOfACutFileThatIsGoneBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	p, content := removingFTP(remotetest.FTPOptions{}, nil)(t), strings.Repeat("x", 200_000)
	p.write("a", content)
	p.cutAfter(100_000)
	harness := p.start()
	harness.Poll()
	if harness.Flow.Status().DeadLetters != 1 || harness.Waiting() != 0 {
		t.Fatalf("%+v", harness.Flow.Status())
	}
	m := harness.Hub.Receive(message.Queue("dead"), 1)[0]
	if detail := sourcetest.Property(m, message.DeadDetailProperty); len(m.Body) == 0 || !strings.HasPrefix(content, string(m.Body)) || !strings.Contains(detail, "no longer found") {
		t.Errorf("%d bytes: %s", len(m.Body), detail)
	}
}

func TestARemovedFileMayBeLongerThanListed(t *testing.T) {
	t.Parallel()
	p := removingFTP(remotetest.FTPOptions{Describe: func(command string, info os.FileInfo) string {
		return map[string]string{"LIST": "-rw-r--r-- 1 ftp ftp 0 Jan  1  2020 " + info.Name()}[command]
	}}, nil)(t)
	p.write("a", "made as it is read")
	expect(t, p.start(), "a")
}

func TestAStopLetsTheFileThatIsOnItsWayArrive(t *testing.T) {
	t.Parallel()
	var watch *sourcetest.Watch
	started, stopped := make(chan struct{}), make(chan struct{})
	p := removingFTP(remotetest.FTPOptions{}, func(_ *place, reply string) string {
		<-started
		watch.Stop(stopped)
		return reply
	})(t)
	p.write("a", "on its way")
	p.write("b", "not begun")
	harness := p.harness()
	watch = harness.Watch()
	harness.Start()
	close(started)
	<-stopped
	if _, err := os.Stat(filepath.Join(p.dir, "b")); err != nil || harness.Waiting() != 1 {
		t.Fatalf("%d files came; the second: %v", harness.Waiting(), err)
	}
}

func TestARemovedFileThatWaitsAtAStopBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	p := removingPlaces["sftp"](t)
	p.write("a", "the only copy")
	harness := sourcetest.NewHarness(t, p.scheme, p.config, policy.Config{})
	harness.Options.To = message.Topic("unheard")
	harness.Start().Await("the flow to wait", func(s flow.Status) bool { return strings.Contains(s.Error, "no subscriber") })
	harness.Flow.Stop()
	if harness.Flow.Status().DeadLetters != 1 {
		t.Fatalf("%+v", harness.Flow.Status())
	}
	if m := harness.Hub.Receive(message.Queue("dead"), 1)[0]; string(m.Body) != "the only copy" {
		t.Errorf("%v %q", m.Properties, m.Body)
	}
}

func TestARemovedFileOutlastsAFailureOfTheJournal(t *testing.T) {
	t.Parallel()
	var harness *sourcetest.Harness
	started := make(chan struct{})
	p := removingFTP(remotetest.FTPOptions{}, func(_ *place, reply string) string {
		<-started
		harness.Hub.Disk(naming.DefaultHost).Fail(errors.New("the disk has a fault"))
		return reply
	})(t)
	p.write("a", "the only copy")
	harness = p.start()
	close(started)
	harness.Await("the failure", func(s flow.Status) bool { return s.Failures > 0 })
	harness.Hub.Disk(naming.DefaultHost).Fail(nil)
	harness.Await("the file", func(s flow.Status) bool { return s.Messages == 1 })
	expect(t, harness, "a")
}
