package folder_test

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluicemq/sluice/distribution"
	"github.com/sluicemq/sluice/distribution/internal/folder"
	"github.com/sluicemq/sluice/distribution/sinktest"
	"github.com/sluicemq/sluice/internal/remote/remotetest"
)

// refusingFTP has a reply for a command, or for a command and its argument.
func refusingFTP(replies map[string]string) func(*testing.T) location {
	return overFTP(remotetest.FTPOptions{Refuse: func(command, name string) string { return cmp.Or(replies[command+" "+name], replies[command]) }})
}

// refusingSFTP has a status for a request, or for a request and the last part of its name.
func refusingSFTP(statuses map[string]uint32) func(*testing.T) location {
	return sftpWith(func(request, name string) uint32 {
		return cmp.Or(statuses[request+" "+path.Base(name)], statuses[request])
	})
}

func sftpWith(refuse func(request, name string) uint32) func(*testing.T) location {
	return func(t *testing.T) location {
		return onSFTP(remotetest.QuirkySFTP(t, remotetest.SFTPOptions{Refuse: refuse}))
	}
}

func (p location) put(t *testing.T, name, content string) {
	t.Helper()
	name = filepath.Join(p.top, name)
	if err := cmp.Or(os.MkdirAll(filepath.Dir(name), 0o750), os.WriteFile(name, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func (p location) write(t *testing.T, files folder.Files, d *distribution.Delivery, want string) {
	t.Helper()
	sinktest.Expect(t, sinktest.Connect(t, p.config(files)).Write(t.Context(), d), want)
}

func TestAFileThatTheServerWillNotDescribeIsNotOverwritten(t *testing.T) {
	for name, open := range map[string]func(*testing.T) location{
		"450":            refusingFTP(map[string]string{"SIZE": "450 Try later"}),
		"denied":         refusingFTP(map[string]string{"SIZE": "550 Permission denied."}),
		"no reason":      refusingFTP(map[string]string{"SIZE": "550 Failed"}),
		"no time":        refusingFTP(map[string]string{"MDTM": "550 Could not get file modification time."}),
		"sftp failure":   refusingSFTP(map[string]uint32{"stat a": remotetest.Failure}),
		"sftp no rights": refusingSFTP(map[string]uint32{"stat a": remotetest.Denied}),
	} {
		t.Run(name, func(t *testing.T) {
			p, second := open(t), sinktest.Delivery("2")
			p.write(t, folder.Files{Name: "a"}, sinktest.Delivery("1"), "done")
			p.write(t, folder.Files{Name: "a"}, second, "done")
			p.holds(t, map[string]string{"out/a": "1", "out/a-" + second.Key: "2"})
		})
	}
	t.Run("nor list", func(t *testing.T) {
		p := refusingFTP(map[string]string{"SIZE": "450 Try later", "LIST": "550 Permission denied."})(t)
		p.put(t, "out/a", "1")
		p.write(t, folder.Files{Name: "a"}, sinktest.Delivery("2"), "deferred: *450*")
		p.holds(t, map[string]string{"out/a": "1"})
	})
}

func TestAFreeNameCostsNoListing(t *testing.T) {
	var listings atomic.Int32
	p := overFTP(remotetest.FTPOptions{Refuse: func(command, _ string) string {
		if command == "LIST" {
			listings.Add(1)
		}
		return ""
	}})(t)
	p.write(t, folder.Files{}, sinktest.Delivery("1"), "done")
	if listings.Load() > 0 {
		t.Error("the folder was listed")
	}
}

func TestReplaceKeepsTheOldFileUntilTheNewOneIsInPlace(t *testing.T) {
	// The server lets the old file go back to its name, but not the new one come.
	var from atomic.Value
	onlyBack := overFTP(remotetest.FTPOptions{Refuse: func(command, name string) string {
		if command == "RNFR" {
			from.Store(name)
		} else if command == "RNTO" && name == "/out/a" && !strings.Contains(from.Load().(string), ".old") {
			return "550 Rejected by policy"
		}
		return ""
	}})
	for name, c := range map[string]struct {
		open         func(*testing.T) location
		outcome, has string
	}{
		"busy":               {refusingFTP(map[string]string{"RNTO": "450 Busy"}), "deferred: *450*", "old"},
		"protected":          {refusingFTP(map[string]string{"RNTO /out/a": "550 No", "RNFR /out/a": "550 No"}), "deferred: *550*", "old"},
		"refused":            {onlyBack, "deferred: *policy*", "old"},
		"no way back":        {refusingFTP(map[string]string{"RNTO /out/a": "550 No"}), "done", "new"},
		"no renames":         {refusingFTP(map[string]string{"RNTO": "553 Can't rename file."}), "done", "new"},
		"nor overwriting":    {refusingFTP(map[string]string{"RNTO": "550 No", "STOR /out/a": "550 No"}), "failed: *550*", "old"},
		"sftp, no renames":   {refusingSFTP(map[string]uint32{"rename": remotetest.Denied, "posix-rename": remotetest.Denied}), "done", "new"},
		"sftp, no overwrite": {refusingSFTP(map[string]uint32{"posix-rename": remotetest.Failure, "open a": remotetest.Denied}), "failed: *", "old"},
	} {
		t.Run(name, func(t *testing.T) {
			p := c.open(t)
			p.put(t, "out/a", "old")
			p.write(t, folder.Files{Name: "a", IfExists: "replace"}, sinktest.Delivery("new"), c.outcome)
			p.holds(t, map[string]string{"out/a": c.has})
		})
	}
}

func TestAReplacementThatIsCutHalfWayIsCompleted(t *testing.T) {
	var aside, mended atomic.Bool
	p := overFTP(remotetest.FTPOptions{NoRenameOver: true, Refuse: func(command, name string) string {
		if aside.Load() && !mended.Load() {
			return "421 Going down"
		}
		aside.Store(command == "RNTO" && strings.Contains(name, ".old"))
		return ""
	}})(t)
	p.put(t, "out/a", "old")
	files, d := folder.Files{Name: "a", IfExists: "replace"}, sinktest.Delivery("new")
	p.write(t, files, d, "failed: *421*the file that had that name is now*")
	p.holds(t, map[string]string{"out/.sluice-" + d.Key + ".old.part": "old", "out/.sluice-" + d.Key + ".2.part": "new"})
	mended.Store(true)
	d.Repeat = true
	p.write(t, files, d, "done")
	p.holds(t, map[string]string{"out/a": "new"})
}

func TestARefusalOfTheAccountDeadLettersNothing(t *testing.T) {
	closed := func(command, name string) string {
		if (command == "STOR" || command == "RNTO") && strings.HasPrefix(name, "/out/sub/") {
			return "550 Permission denied."
		}
		return ""
	}
	for name, open := range map[string]func(*testing.T) location{
		"may make no folder":       refusingFTP(map[string]string{"MKD /out/sub": "550 Create directory operation failed."}),
		"may not write there":      overFTP(remotetest.FTPOptions{Refuse: closed}),
		"quota":                    refusingFTP(map[string]string{"MKD /out/sub": "553 Disk quota exceeded"}),
		"sftp, may make no folder": refusingSFTP(map[string]uint32{"mkdir sub": remotetest.Denied}),
		"sftp, may not write there": sftpWith(func(request, name string) uint32 {
			if request != "stat" && path.Base(path.Dir(name)) == "sub" {
				return remotetest.Denied
			}
			return 0
		}),
	} {
		t.Run(name, func(t *testing.T) {
			p := open(t)
			p.write(t, folder.Files{Name: "sub/a"}, sinktest.Delivery("x"), "deferred: *")
			p.holds(t, map[string]string{})
		})
	}
}

func TestANameThatTheServerRefusesIsTheMessagesFault(t *testing.T) {
	for name, open := range map[string]func(*testing.T) location{
		"folder":     refusingFTP(map[string]string{"MKD /out/a:b": "550 The filename, directory name, or volume label syntax is incorrect."}),
		"no renames": refusingFTP(map[string]string{"RNFR": "502 Not implemented", "STOR /out/a:b/c": "550 Forbidden filename"}),
		"sftp":       refusingSFTP(map[string]uint32{"mkdir a:b": remotetest.BadMessage}),
	} {
		t.Run(name, func(t *testing.T) {
			p := open(t)
			p.write(t, folder.Files{Name: "a:b/c"}, sinktest.Delivery("x"), "rejected: *")
			p.holds(t, map[string]string{})
		})
	}
}

func TestServersWithRulesOfTheirOwnGetTheFile(t *testing.T) {
	refusingNames := func(refused func(base string) bool) func(*testing.T) location {
		return overFTP(remotetest.FTPOptions{Refuse: func(command, name string) string {
			if command == "STOR" && refused(path.Base(name)) {
				return "553 Prohibited file name"
			}
			return ""
		}})
	}
	for name, open := range map[string]func(*testing.T) location{
		"no hidden files":       refusingNames(func(base string) bool { return base[0] == '.' || base == "a.csv" }),
		"only some extensions":  refusingNames(func(base string) bool { return path.Ext(base) != ".csv" }),
		"no CWD or MKD":         refusingFTP(map[string]string{"CWD": "550 Permission denied.", "MKD": "550 Permission denied."}),
		"501 for a free name":   refusingFTP(map[string]string{"SIZE /out/a.csv": "501 Not a valid pathname"}),
		"450 for a free name":   refusingFTP(map[string]string{"SIZE /out/a.csv": "450 Action not taken"}),
		"sftp, no stat or list": refusingSFTP(map[string]uint32{"stat": remotetest.Denied, "lstat": remotetest.Denied, "opendir": remotetest.Denied, "mkdir": remotetest.Denied}),
		"sftp, no posix-rename": refusingSFTP(map[string]uint32{"posix-rename": remotetest.Unsupported, "open a.csv": remotetest.Denied}),
	} {
		t.Run(name, func(t *testing.T) {
			p := open(t)
			p.put(t, "out/other", "")
			p.write(t, folder.Files{Name: "a.csv"}, sinktest.Delivery("x"), "done")
			p.holds(t, map[string]string{"out/a.csv": "x", "out/other": ""})
		})
	}
}

func TestAServerThatTakesEachFileAsItArrivesGetsItUnderItsName(t *testing.T) {
	var p location
	arrived := make(chan string, 10)
	p = overFTP(remotetest.FTPOptions{Rewrite: func(command, name, reply string) string {
		if command == "STOR" && os.Remove(filepath.Join(p.top, name)) == nil {
			arrived <- path.Base(name)
		}
		return reply
	}})(t)
	writer := sinktest.Connect(t, p.config(folder.Files{}))
	for _, name := range []string{"a", "b"} {
		sinktest.Expect(t, writer.Write(t.Context(), sinktest.Delivery("x", "file_name", name)), "done")
	}
	if len(arrived) != 3 || !strings.HasSuffix(<-arrived, ".part") || <-arrived != "a" || <-arrived != "b" {
		t.Error("want one temporary file, then a and b")
	}
}

func TestAFileThatWasCutUnderItsFinalNameIsCompleted(t *testing.T) {
	p := places["ftp that renames nothing"](t)
	large := strings.Repeat("0123456789", 100_000)
	sink := sinktest.Sink(t, p.config(folder.Files{}), nil)
	write := func(d *distribution.Delivery, want string) {
		writer, err := sink.Connect(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer writer.Close()
		sinktest.Expect(t, writer.Write(t.Context(), d), want)
	}
	write(sinktest.Delivery("", "file_name", "first"), "done")
	mine, raced := sinktest.Delivery(large, "file_name", "a"), sinktest.Delivery(large, "file_name", "b")
	for _, d := range []*distribution.Delivery{mine, raced} {
		p.server.CutAfter(len(large) / 2)
		write(d, "failed: *")
		d.Repeat = true
	}
	p.put(t, "out/b", "another's")
	write(mine, "done")
	write(raced, "done")
	p.holds(t, map[string]string{"out/first": "", "out/a": large, "out/b": "another's", "out/b-" + raced.Key: large})
}

func TestARepeatLeavesTheFileOnAServerThatRemovesWhatIsRead(t *testing.T) {
	var p location
	p = overFTP(remotetest.FTPOptions{Rewrite: func(command, name, reply string) string {
		if command == "RETR" {
			_ = os.Remove(filepath.Join(p.top, name))
		}
		return reply
	}})(t)
	p.put(t, "out/a", "x")
	d := sinktest.Delivery("x")
	d.Repeat = true
	p.write(t, folder.Files{Name: "a"}, d, "done")
	p.holds(t, map[string]string{"out/a": "x"})
}

func TestAFileThatMayOnlyBeBusyIsNotOverwritten(t *testing.T) {
	p := refusingFTP(map[string]string{"SIZE": "450 File not found or busy"})(t)
	writer, second := sinktest.Connect(t, p.config(folder.Files{Name: "a.txt"})), sinktest.Delivery("2")
	sinktest.Expect(t, writer.Write(t.Context(), sinktest.Delivery("1")), "done")
	sinktest.Expect(t, writer.Write(t.Context(), second), "done")
	p.holds(t, map[string]string{"out/a.txt": "1", "out/a-" + second.Key + ".txt": "2"})
}
