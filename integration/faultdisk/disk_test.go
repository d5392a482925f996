package faultdisk

import (
	"bytes"
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
)

// A user works on a disk as a process would.
type user struct {
	*Disk
	t *testing.T
}

func (u user) must(errno syscall.Errno) {
	u.t.Helper()
	if errno != 0 {
		u.t.Fatal(errno)
	}
}

func (u user) make(folder *node, name string, mode uint32) *node {
	n, errno := u.create(entry{folder, name}, mode)
	u.must(errno)
	return n
}

func (u user) put(n *node, offset int, text string) {
	_, errno := u.write(u.t.Context(), n, []byte(text), offset)
	u.must(errno)
}

func (u user) flush(nodes ...*node) {
	for _, n := range nodes {
		u.must(u.sync(u.t.Context(), n))
	}
}

// file makes a file with that text, and syncs it and its name.
func (u user) file(name, text string) *node {
	n := u.make(u.root, name, syscall.S_IFREG)
	u.put(n, 0, text)
	u.flush(n, u.root)
	return n
}

// show gives each file with the first byte of each of its sectors.
func (u user) show() string {
	var files []string
	u.root.walk("", func(path string, n *node) {
		if !n.isFolder() {
			path += "="
			for sector := range slices.Chunk(n.cached, sectorSize) {
				path += string(max(sector[0], '0'))
			}
			files = append(files, path)
		}
	})
	return strings.Join(files, " ")
}

func sectors(letters string) (text string) {
	for _, letter := range letters {
		text += strings.Repeat(string(letter), sectorSize)
	}
	return text
}

func TestWhatAPowerCutMayLeave(t *testing.T) {
	for name, test := range map[string]struct {
		naming Naming
		work   func(u user)
		want   []string
	}{
		"synced data stays": {ByFolder, func(u user) { u.file("f", sectors("ab")) }, []string{"f=ab"}},
		"an overwrite tears by the sector": {ByFolder, func(u user) {
			u.put(u.file("f", sectors("ab")), 0, sectors("xy"))
		}, []string{"f=ab", "f=ay", "f=xb", "f=xy"}},
		"an append may leave a hole": {ByFolder, func(u user) {
			u.put(u.file("f", sectors("a")), sectorSize, sectors("xy"))
		}, []string{"f=a", "f=a0", "f=a00", "f=a0y", "f=ax", "f=ax0", "f=axy"}},
		"a truncation may be undone": {ByFolder, func(u user) {
			f := u.file("f", sectors("ab"))
			f.truncate(0)
			u.put(f, 0, "x")
		}, []string{"f=", "f=0", "f=ab", "f=x"}},
		"a new name needs a sync of its folder": {ByFolder, func(u user) {
			u.flush(u.make(u.root, "f", syscall.S_IFREG))
		}, []string{"", "f="}},
		"a new folder needs a sync of the one above": {ByFolder, func(u user) {
			folder := u.make(u.root, "d", syscall.S_IFDIR)
			u.flush(u.make(folder, "f", syscall.S_IFREG), folder)
		}, []string{"", "d/f="}},
		"a file's sync may do for its whole path": {ByFileOrFolder, func(u user) {
			u.flush(u.make(u.make(u.root, "d", syscall.S_IFDIR), "f", syscall.S_IFREG))
		}, []string{"d/f="}},
		"a rename may land before the data": {ByFileOrFolder, func(u user) {
			u.file("f", "a")
			u.put(u.make(u.root, "new", syscall.S_IFREG), 0, "x")
			u.must(u.move(entry{u.root, "new"}, entry{u.root, "f"}))
			u.flush(u.root)
		}, []string{"f=", "f=0", "f=x"}},
		"a folder's changes land in order": {ByFolder, func(u user) {
			u.file("f", "a")
			u.file("g", "b")
			u.must(u.move(entry{u.root, "f"}, entry{}))
			u.must(u.move(entry{u.root, "g"}, entry{}))
		}, []string{"", "f=a g=b", "g=b"}},
		"a moved file is in one place": {ByFolder, func(u user) {
			folder := u.make(u.root, "d", syscall.S_IFDIR)
			u.make(u.root, "f", syscall.S_IFREG)
			u.must(u.move(entry{u.root, "f"}, entry{folder, "f"}))
			u.flush(folder)
		}, []string{"d/f="}},
		"no later sync makes up for a failed one": {ByFolder, func(u user) {
			f := u.file("f", "")
			u.put(f, 0, sectors("aaaaaaaa"))
			u.Set(FailingSyncs)
			if errno := u.sync(u.t.Context(), f); errno != syscall.EIO || u.show() != "f=aaaaaaaa" {
				u.t.Errorf("the sync gave %v, and left %s", errno, u.show())
			}
			u.Set(Sound)
			u.put(f, pageSize, "b")
			u.flush(f)
		}, []string{"f=00000000b"}},
		"what is written back stays": {ByFolder, func(u user) {
			u.put(u.make(u.root, "f", syscall.S_IFREG), 0, "a")
			u.WriteBack()
		}, []string{"f=a"}},
		"damage is for good": {ByFolder, func(u user) {
			u.file("cut", sectors("ab"))
			u.file("flipped", "a")
			u.file("removed", "a")
			if !u.Truncate("cut", 1) || !u.FlipBit("flipped", 1) || !u.Remove("removed") || u.FlipBit("flipped", 8) || u.Remove("no/file") {
				u.t.Error("damage is reported wrongly")
			}
		}, []string{"cut=a flipped=c"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				outcomes := map[string]bool{}
				for seed := range uint64(500) {
					u := user{New(test.naming), t}
					test.work(u)
					random := rand.New(rand.NewPCG(seed, 0))
					u.CutPower(Odds(random), random)
					outcome := u.show()
					outcomes[outcome] = true
					if lost := u.CutPower(0, random); lost != 0 || u.show() != outcome {
						t.Fatalf("a second cut lost %d, and made %s of %s", lost, u.show(), outcome)
					}
				}
				if got := slices.Sorted(maps.Keys(outcomes)); !slices.Equal(got, test.want) {
					t.Errorf("the outcomes are %q, want %q", got, test.want)
				}
			})
		})
	}
}

func TestAFullDiskTakesWhatFitsInTheLastPage(t *testing.T) {
	u := user{New(ByFolder), t}
	f := u.file("f", "a")
	u.Set(Full)
	if written, errno := u.write(t.Context(), f, make([]byte, pageSize), 1); written != pageSize-1 || errno != 0 {
		t.Errorf("the first write gave %d and %v", written, errno)
	}
	if written, errno := u.write(t.Context(), f, []byte("b"), pageSize); written != 0 || errno != syscall.ENOSPC || u.Refusals() != 1 {
		t.Errorf("the second write gave %d and %v", written, errno)
	}
}

func TestAStalledWriteWaitsForTheDiskOrForASignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := user{New(ByFolder), t}
		f := u.file("f", "ab")
		u.Set(Stalled)
		signalled, signal := context.WithCancel(t.Context())
		answers := make(chan syscall.Errno, 2)
		for offset, ctx := range []context.Context{signalled, t.Context()} {
			go func() {
				_, errno := u.write(ctx, f, []byte("x"), offset)
				answers <- errno
			}()
		}
		synctest.Wait()
		signal()
		if errno := <-answers; errno != syscall.EINTR {
			t.Errorf("the signalled write gave %v", errno)
		}
		u.Set(Sound)
		if errno := <-answers; errno != 0 || !bytes.Equal(f.cached, []byte("ax")) {
			t.Errorf("the other write gave %v, and the file has %q", errno, f.cached)
		}
	})
}
