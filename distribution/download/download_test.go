package download_test

import (
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/distribution/download"
	"github.com/sluicemq/sluice/distribution/sinktest"
	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/remote/remotetest"
)

type fixture struct {
	*download.Config
	server    *remotetest.Server
	host, dir string
}

var report = strings.Repeat("0123456789", 30_000)

func start(t *testing.T) fixture {
	f := fixture{server: remotetest.FTP(t, remotetest.FTPOptions{}), dir: t.TempDir()}
	if err := os.WriteFile(filepath.Join(f.server.Dir, "a report.txt"), []byte(report), 0o600); err != nil {
		t.Fatal(err)
	}
	u, _ := url.Parse(f.server.URL)
	f.host = u.Host
	f.Config = &download.Config{
		Settings: endpoint.Settings{URL: "download://" + filepath.ToSlash(f.dir), User: remotetest.User, Password: remotetest.Password},
		Hosts:    []string{u.Host}, Destination: message.Queue("ready"),
	}
	return f
}

func property(m *message.Message, name string) string {
	value, _ := m.Properties.Get(name)
	return value.String()
}

func TestAMessageThatNamesAFileGivesOneThatPointsToItsCopy(t *testing.T) {
	f := start(t)
	f.User, f.Password = "", ""
	d := sinktest.Delivery("note", "url", "ftp://"+remotetest.User+":"+remotetest.Password+"@"+f.host+"/a%20report.txt;type=i", "crc", "300000", "ack", "true", "batch", "7", "AMQ_SCHEDULED_DELAY", "5", "sluice_hops", "far:0")
	f.server.CutAfter(100_000)
	writer := sinktest.Connect(t, f.Config)
	sinktest.Expect(t, writer.Write(t.Context(), d), "deferred: *")
	if left, _ := os.ReadDir(f.dir); len(left) > 0 || d.Results != nil || d.Answer != nil {
		t.Fatalf("a cut download left %v, %v and %v", left, d.Results, d.Answer)
	}
	sinktest.Expect(t, writer.Write(t.Context(), d), "done")

	pointer := d.Results[0]
	for _, pair := range [][2]string{
		{pointer.Destination.String() + " " + string(pointer.Body) + " " + property(pointer, "batch"), "/queue/ready note 7"},
		{property(pointer, "source_url"), "ftp://" + f.host + "/a%20report.txt"},
		{property(pointer, "AMQ_SCHEDULED_DELAY") + property(pointer, "sluice_hops"), ""},
		{property(pointer, "file_name") + " " + property(pointer, "file_size"), "a report.txt 300000"},
		{property(d.Answer, "ok") + " " + property(d.Answer, "copy_id"), "true " + d.Key},
	} {
		if pair[0] != pair[1] {
			t.Errorf("got %q, want %q", pair[0], pair[1])
		}
	}
	local, _ := url.Parse(property(pointer, "url"))
	if content, err := os.ReadFile(local.Path); local.Scheme != "file" || string(content) != report {
		t.Errorf("%v holds %d bytes: %v", local, len(content), err)
	}

	copies, _ := f.Copies("")
	file, err := copies.Open(d.Key)
	if err != nil {
		t.Fatal(err)
	}
	content, _ := io.ReadAll(file)
	if err := errors.Join(file.Close(), copies.Remove(d.Key)); err != nil || string(content) != report {
		t.Errorf("the copy holds %d bytes: %v", len(content), err)
	}
	for _, id := range []string{d.Key, "..", ".", ""} {
		if _, err := copies.Open(id); !errors.Is(err, fs.ErrNotExist) || !errors.Is(copies.Remove(id), fs.ErrNotExist) {
			t.Errorf("copy %q: got %v, want none", id, err)
		}
	}
}

func TestARequestThatCannotBeMetIsRejectedAndLeavesNothing(t *testing.T) {
	f, other := start(t), start(t)
	f.MaxSize = 300_001
	file := "ftp://" + f.host + "/a report.txt"
	writer := sinktest.Connect(t, f.Config)
	for want, properties := range map[string][]string{
		`no property "url"`:           nil,
		"not an ftp":                  {"url", "file://" + other.dir},
		"not among the flow's hosts":  {"url", "ftp://" + other.host + "/a report.txt"},
		"control character":           {"url", "ftp://" + f.host + "/a%0D%0ADELE%20b"},
		"names no file":               {"url", "ftp://" + f.host + "/a/.."},
		"550":                         {"url", "ftp://" + f.host + "/missing"},
		"refused the login":           {"url", "ftp://tester:wrong@" + f.host + "/a report.txt"},
		"must be the file's length":   {"url", file, "crc", "big"},
		"longer than the 5 bytes":     {"url", file, "crc", "5"},
		"300000 bytes, and crc state": {"url", file, "crc", "300001"},
		"larger than max_size":        {"url", file, "crc", "300002"},
	} {
		d := sinktest.Delivery("", append(properties, "ack", "true")...)
		sinktest.Expect(t, writer.Write(t.Context(), d), "rejected: *"+want+"*")
		if d.Results != nil || d.Answer == nil || property(d.Answer, "ok") != "false" {
			t.Errorf("%s: got %v and the answer %v", want, d.Results, d.Answer)
		}
	}
	f.MaxSize = 10
	sinktest.Expect(t, writer.Write(t.Context(), sinktest.Delivery("", "url", file)), "rejected: *larger than max_size*")
	if left, _ := os.ReadDir(f.dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestTidyingRemovesOnlyOldCopiesAndAbandonedParts(t *testing.T) {
	f := start(t)
	old, fresh := strings.Repeat("a", 32), strings.Repeat("b", 32)
	for _, name := range []string{old, fresh, ".sluice-" + old + ".part", "theirs"} {
		path, then := filepath.Join(f.dir, name), time.Now().Add(-48*time.Hour)
		if name == fresh {
			then = time.Now()
		}
		if err := errors.Join(os.Mkdir(path, 0o700), os.Chtimes(path, then, then)); err != nil {
			t.Fatal(err)
		}
	}
	for _, step := range []struct {
		keep time.Duration
		left int
	}{{0, 3}, {time.Hour, 2}} {
		f.Keep = step.keep
		err := sinktest.Sink(t, f.Config, nil).(distribution.Tidier).Tidy(t.Context())
		if left, _ := os.ReadDir(f.dir); err != nil || len(left) != step.left || left[len(left)-2].Name() != fresh {
			t.Errorf("keep %v left %v: %v", step.keep, left, err)
		}
	}
}

func TestConformance(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.FarEnd {
		f := start(t)
		return sinktest.FarEnd{
			Scheme: download.Scheme(), Config: f.Config, Once: true, CutAfter: f.server.CutAfter,
			Message: func(body string) *message.Message {
				name := body[:min(len(body), 20)]
				if err := os.WriteFile(filepath.Join(f.server.Dir, name), []byte(body), 0o600); err != nil {
					t.Error(err)
				}
				return sinktest.Message("", "url", "ftp://"+f.host+"/"+name)
			},
			Poison: sinktest.Message("poison", "url", "ftp://"+f.host+"/missing"), PoisonDetail: "550",
			Received: func() (bodies []string) {
				names, _ := filepath.Glob(filepath.Join(f.dir, "*", "*"))
				for _, name := range names {
					content, _ := os.ReadFile(name)
					bodies = append(bodies, string(content))
				}
				return bodies
			},
			SetDown: f.server.SetDown, RefuseAccount: f.server.RefuseAccount,
		}
	})
}

func TestOnlyASenderWhoMayWriteToTheReplyAddressIsAnswered(t *testing.T) {
	f := start(t)
	harness := sinktest.NewHarness(t, download.Scheme(), f.Config)
	own := []string{"/queue/outbox", "/queue/shop.*"}
	if err := harness.Hub.Users.Replace(access.Config{Users: map[string]access.Account{"shop": {Password: "pw", Grants: access.Grants{Rights: access.Rights{Write: own, Create: own}}}}}); err != nil {
		t.Fatal(err)
	}
	harness.Start()
	conn, err := harness.Hub.Connect(broker.ConnOptions{User: harness.Hub.Users.Lookup("shop")})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for _, replyTo := range []string{"/queue/payroll", "shop.answers"} {
		m := sinktest.Message("", "url", "ftp://"+f.host+"/a report.txt", "ack", "true")
		m.Destination, m.ReplyTo, m.CorrelationID = sinktest.Outbox, replyTo, "c-7"
		if _, err := conn.Session(0).Send(m); err != nil {
			t.Fatal(err)
		}
	}
	conn.Flush()
	pointers, answer := harness.Hub.Receive(f.Destination, 2), harness.Hub.Receive(message.Queue("shop.answers"), 1)[0]
	if answer.CorrelationID != "c-7" || property(answer, "copy_id") != property(pointers[1], "copy_id") {
		t.Errorf("the answer is %+v", answer)
	}
	if status := harness.Hub.Destination(message.Queue("payroll")); status.Enqueued > 0 {
		t.Error("an answer went where its sender may not write")
	}
}
