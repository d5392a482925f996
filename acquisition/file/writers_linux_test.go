package file

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluicemq/sluice/acquisition/internal/folder"
	"github.com/sluicemq/sluice/acquisition/sourcetest"
	"github.com/sluicemq/sluice/core/flow"
	"github.com/sluicemq/sluice/core/policy"
)

func TestAFileIsTakenOnceItsWriterHasClosedIt(t *testing.T) {
	for _, after := range []string{"keep", "delete", "move"} {
		t.Run(after, func(t *testing.T) {
			t.Parallel()
			root, c := t.TempDir(), new(Config)
			c.URL, c.After = "file:"+root, after
			if after == "move" {
				c.MoveTo = t.TempDir()
			}
			writer := begin(t, filepath.Join(root, "a"))
			harness := sourcetest.NewHarness(t, Scheme(), c, policy.Config{}).Start()
			harness.ExpectNoMore()
			_, err := writer.WriteString(" second")
			must(t, errors.Join(err, writer.Close()))
			if m := harness.Receive(1)[0]; string(m.Body) != "first second" {
				t.Fatalf("got %q", m.Body)
			}
			harness.Await("the folder to be cleared", func(flow.Status) bool {
				left, _ := os.ReadDir(root)
				return len(left) == 0 || after == "keep"
			})
			harness.ExpectNoMore()
		})
	}
}

func TestAWriterIsSeenWithoutALease(t *testing.T) {
	root := t.TempDir()
	d := withoutLeases(t, root)
	poll(t, d)
	writer := begin(t, filepath.Join(root, "temporary"))
	must(t, os.Rename(writer.Name(), filepath.Join(root, "a")))
	listed := poll(t, d)[0]
	contents(t, root) // a reader comes and goes
	for _, err := range []error{d.Read(t.Context(), "a", io.Discard), d.Delete(t.Context(), listed), d.Rename(t.Context(), "a", "b")} {
		if !errors.Is(err, folder.ErrBeingWritten) {
			t.Fatalf("got %v", err)
		}
	}
	must(t, writer.Close())
	must(t, d.Read(t.Context(), "a", io.Discard))
	must(t, d.Delete(t.Context(), listed))
	must(t, d.Flush())
	if left, _ := os.ReadDir(root); len(left) > 0 {
		t.Fatalf("a file that is known to be closed has left %v", left)
	}
}

func TestSettingTheTimeOrLinkingIsNoWriter(t *testing.T) {
	root := t.TempDir()
	d := withoutLeases(t, root)
	poll(t, d)
	name := filepath.Join(root, "a")
	must(t, begin(t, name).Close())
	must(t, os.Chtimes(name, time.Time{}, time.Unix(1e9, 0)))
	must(t, os.Link(name, filepath.Join(root, "b")))
	for _, name := range []string{"a", "b", "a", "b"} {
		must(t, d.Read(t.Context(), name, io.Discard))
	}
}

func TestAWriterThatOpensAFileAsItIsDeletedKeepsIt(t *testing.T) {
	root := t.TempDir()
	name, d := filepath.Join(root, "a"), withoutLeases(t, root)
	must(t, begin(t, name).Close())
	var writer *os.File
	d.lease = func(file *os.File) writerState {
		state := probeLease(file)
		if writer == nil {
			writer, _ = os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
		}
		return state
	}
	_ = d.Delete(t.Context(), poll(t, d)[0])
	_, err := writer.WriteString(" second")
	must(t, errors.Join(err, writer.Close()))
	if content, _ := os.ReadFile(name); string(content) != "first second" {
		t.Fatalf("the file holds %q", content)
	}
}
