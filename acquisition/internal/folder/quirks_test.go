package folder_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/internal/remote/remotetest"
)

// replying has the server answer each of those commands so, after carrying it out with success.
func replying(reply string, commands ...string) remotetest.FTPOptions {
	return remotetest.FTPOptions{Rewrite: func(command, _, usual string) string {
		if usual[0] == '2' && slices.Contains(commands, command) {
			return reply
		}
		return usual
	}}
}

func refusing(replies map[string]string) func(command, _ string) string {
	return func(command, _ string) string { return replies[command] }
}

// listing has a server with nothing but LIST describe a file and a folder so.
func listing(file, folder string) remotetest.FTPOptions {
	return remotetest.FTPOptions{
		Refuse: refusing(map[string]string{"FEAT": "500 What", "NLST": "502 No", "SIZE": "502 No", "MDTM": "502 No"}),
		Describe: func(_ string, info fs.FileInfo) string {
			if info.IsDir() {
				return fmt.Sprintf(folder, info.Name())
			}
			return fmt.Sprintf(file, info.Size(), info.Name())
		},
	}
}

// facts has a server with MLSD give each line so.
func facts(line func(command, kind string, info fs.FileInfo) string) remotetest.FTPOptions {
	return remotetest.FTPOptions{MLSD: true, Describe: func(command string, info fs.FileInfo) string {
		if command == "NLST" {
			return ""
		}
		return line(command, map[bool]string{false: "file", true: "dir"}[info.IsDir()], info)
	}}
}

// emptyFolder has the server answer the listing of an empty folder so.
func emptyFolder(reply string) remotetest.FTPOptions {
	return remotetest.FTPOptions{Terse: true, Rewrite: func(_, _, usual string) string {
		return strings.Replace(usual, "226 Nothing to list", reply, 1)
	}}
}

func rewriting(change func(command, reply string) string) remotetest.FTPOptions {
	return remotetest.FTPOptions{Rewrite: func(command, _, reply string) string { return change(command, reply) }}
}

var ftpQuirks = map[string]remotetest.FTPOptions{
	"a transfer ends with 250":      replying("250 Transfer completed", "RETR", "LIST", "NLST"),
	"a transfer ends twice":         replying("226 Done\r\n226 Transfer complete", "RETR", "LIST", "NLST"),
	"a reply has no text":           replying("226", "RETR"),
	"success is 200":                replying("200 OK", "CWD", "DELE", "RNTO"),
	"MKD answers 250":               replying("250 Made", "MKD"),
	"PWD has no quotes":             replying("257 / is the current directory", "PWD"),
	"MDTM gives no time":            replying("213 191240101120000", "MDTM"),
	"FEAT repeats its code":         replying("211-Features:\r\n211-MDTM\r\n211-SIZE\r\n211 End", "FEAT"),
	"an empty folder is 550":        emptyFolder("550 No files found."),
	"an empty folder is 450":        emptyFolder("450 No files found"),
	"an empty folder is a bare 550": emptyFolder("550 Requested action not taken."),
	"an empty folder is a bare 450": emptyFolder("450 Requested file action not taken. File unavailable (e.g., file busy)."),
	"an empty folder has no 150":    {Terse: true, TLS: "explicit"},
	"EPSV is blocked":               {BlockEPSV: true},
	"EPSV lacks a bar":              rewriting(func(_, reply string) string { return strings.Replace(reply, "|||", "||", 1) }),
	"EPSV answers as PASV": rewriting(func(_, reply string) string {
		var port int
		if _, err := fmt.Sscanf(reply, "229 Passive (|||%d|)", &port); err == nil {
			return fmt.Sprintf("227 Passive (127,0,0,1,%d,%d)", port/256, port%256)
		}
		return reply
	}),
	"PASV has no brackets": {NAT: true, Rewrite: func(_, _, reply string) string { return strings.NewReplacer("(", "=", ")", "").Replace(reply) }},
	"OPTS UTF8 is refused": {Refuse: refusing(map[string]string{"FEAT": "211-Features\r\n UTF8\r\n MDTM\r\n211 End", "OPTS": "500 Not understood"})},
	"OPTS UTF8 gives 220":  {Refuse: refusing(map[string]string{"FEAT": "211-Features\r\n UTF8\r\n MDTM\r\n211 End", "OPTS": "220 UTF8 support on"})},
	"MLSD is refused":      {MLSD: true, Refuse: refusing(map[string]string{"MLSD": "500 MLSD not understood"})},
	"MLST is refused":      {MLSD: true, Refuse: refusing(map[string]string{"MLST": "500 MLST not understood"})},
	"MDTM is refused":      {Refuse: refusing(map[string]string{"MDTM": "502 Not implemented"})},
	"SIZE is refused":      {Refuse: refusing(map[string]string{"SIZE": "550 SIZE not allowed in ASCII mode"})},
	"NLST is refused":      {Refuse: refusing(map[string]string{"NLST": "550 NLST command invalid with TYPE binary"})},
	"LIST says nothing":    {Describe: func(command string, _ fs.FileInfo) string { return map[string]string{"LIST": "total 0"}[command] }},
	"DOS":                  listing("01-31-26  09:05PM %20d %s", "01-31-26  09:05PM       <DIR>          %s"),
	"DOS, short hour":      listing("01-31-2026 9:05 PM %d %s", "01-31-2026 9:05 PM <DIR> %s"),
	"DOS, 24 hours":        listing("31/01/26  21:05:07  %d %s", "31/01/26  21:05:07  <DIR>  %s"),
	"ls without a group":   listing("-rw-r--r--. 1 ftp %d Jan 31  2020 %s", "drwxr-xr-x. 1 ftp 0 Jan 31  2020 %s"),
	"a group has a space": facts(func(_, kind string, info fs.FileInfo) string {
		return fmt.Sprintf("type=%s;size=%d;modify=20260131090507;UNIX.groupname=domain users;UNIX.mode=0600; %s", kind, info.Size(), info.Name())
	}),
	"facts in capitals": facts(func(_, kind string, info fs.FileInfo) string {
		return fmt.Sprintf("Type=%s;Size=%d;Modify=20260131090507; %s", strings.ToUpper(kind), info.Size(), info.Name())
	}),
	"only MLSD has fractions": facts(func(command, kind string, info fs.FileInfo) string {
		return fmt.Sprintf("type=%s;size=%d;modify=20260131090507%s; %s", kind, info.Size(), map[string]string{"MLSD": ".888"}[command], info.Name())
	}),
	"MLST ends with its facts": {MLSD: true, Rewrite: func(command, _, reply string) string {
		return strings.NewReplacer("250-Facts\r\n", "250", "\r\n250 End", "").Replace(reply)
	}},
}

var sftpQuirks = map[string]remotetest.SFTPOptions{
	"reads are short": {MaxRead: 10_000},
	"stat is refused": {Refuse: func(request, name string) uint32 {
		if strings.HasSuffix(request, "stat") && filepath.Ext(name) == ".txt" {
			return remotetest.Denied
		}
		return 0
	}},
	"posix-rename is refused": {Refuse: func(request, _ string) uint32 {
		return map[string]uint32{"posix-rename": remotetest.Unsupported}[request]
	}},
	"realpath is refused": {Refuse: func(request, _ string) uint32 { return map[string]uint32{"realpath": remotetest.Denied}[request] }},
}

func TestFilesComeFromServersWithQuirks(t *testing.T) {
	run := func(name string, open func(*testing.T) *place) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := open(t)
			p.settings.Recursive, p.settings.After = true, "move"
			p.moveTo("done")
			want := map[string]string{"a b.txt": strings.Repeat("0123456", 20_000), "sub/c.txt": "c"}
			for name, content := range want {
				p.write(name, content)
			}
			must(t, os.Mkdir(filepath.Join(p.dir, "empty"), 0o750))
			harness := p.start()
			harness.Await("a poll", func(s flow.Status) bool { return s.Polls > 0 || s.Failures > 0 })
			if s := harness.Flow.Status(); !s.Healthy || harness.Waiting() != len(want) {
				t.Fatalf("%d files came; the flow is %+v", harness.Waiting(), s)
			}
			for _, m := range harness.Receive(len(want)) {
				if name := sourcetest.Property(m, "file_path"); string(m.Body) != want[name] || len(p.files("done/"+name)) != 1 {
					t.Errorf("%s has %d bytes, or was not moved", name, len(m.Body))
				}
			}
			harness.ExpectNoMore()
			if !harness.Flow.Status().Healthy {
				t.Errorf("%+v", harness.Flow.Status())
			}
		})
	}
	for name, options := range ftpQuirks {
		run("ftp: "+name, overFTP(options))
	}
	for name, options := range sftpQuirks {
		run("sftp: "+name, func(t *testing.T) *place {
			s := remotetest.QuirkySFTP(t, options)
			s.URL = strings.TrimSuffix(s.URL, filepath.ToSlash(s.Dir)) // the login folder
			return onSFTP(t, s)
		})
	}
}

func TestAListingThatIsRefusedOrUnreadableIsNoEmptyFolder(t *testing.T) {
	for want, options := range map[string]remotetest.FTPOptions{
		"Permission denied": {Refuse: refusing(map[string]string{"LIST": "550 Permission denied.", "NLST": "550 Permission denied."})},
		"Busy":              {Refuse: refusing(map[string]string{"LIST": "450 Busy", "NLST": "450 Busy"})},
		"unknown form":      listing("%d;%s;1", "%s.DIR;1"),
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			p := overFTP(options)(t)
			p.write("a", "a")
			harness := p.start()
			harness.Await("a poll", func(s flow.Status) bool { return s.Polls > 0 || s.Failures > 0 })
			if s := harness.Flow.Status(); !strings.Contains(s.Error, want) {
				t.Fatalf("%+v", s)
			}
		})
	}
}

func TestAListingThatIsRefusedWithNoReasonIsNoFaultAndForgetsNoFile(t *testing.T) {
	t.Parallel()
	var refuses atomic.Bool
	p := overFTP(remotetest.FTPOptions{Refuse: func(command, _ string) string {
		if refuses.Load() && (command == "LIST" || command == "NLST") {
			return "450 Requested file action not taken."
		}
		return ""
	}})(t)
	p.write("a", "a")
	harness := p.start()
	expect(t, harness, "a")
	refuses.Store(true)
	harness.Poll()
	refuses.Store(false)
	harness.ExpectNoMore()
}

func TestAMoveOverwritesNothingWhileTheServerIsBusy(t *testing.T) {
	t.Parallel()
	p := overFTP(remotetest.FTPOptions{Refuse: func(command, name string) string {
		return map[string]string{"SIZE /done/a": "450 Busy"}[command+" "+name]
	}})(t)
	p.settings.After = "move"
	p.moveTo("done")
	p.write("done/a", "earlier")
	p.write("a", "later")
	expect(t, p.start(), "a")
	if moved := p.files("done/*"); len(moved) != 2 {
		t.Fatal(moved)
	}
}

func TestAFileThatChangesAsItIsReadIsTakenLater(t *testing.T) {
	for _, content := range []string{"half and more", "HALF"} {
		t.Run(content, func(t *testing.T) {
			t.Parallel()
			var p *place
			var changed atomic.Bool
			p = overFTP(remotetest.FTPOptions{Refuse: func(command, _ string) string {
				if command == "RETR" && !changed.Swap(true) {
					p.write("a", content)
				}
				return ""
			}})(t)
			p.write("a", "half")
			must(t, os.Chtimes(filepath.Join(p.dir, "a"), time.Time{}, time.Unix(1e9, 0)))
			harness := p.start()
			harness.Poll()
			if m := harness.Receive(1)[0]; string(m.Body) != content {
				t.Errorf("got %q", m.Body)
			}
			harness.ExpectNoMore()
			if harness.Flow.Status().DeadLetters > 0 {
				t.Errorf("%+v", harness.Flow.Status())
			}
		})
	}
}
