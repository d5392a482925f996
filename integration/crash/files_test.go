package crash

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// A folder is the source of a file flow, which fills the queue of the same name.
type folder struct {
	hub     *hubtest.Hub
	name    string
	dropped int
}

func (f *folder) path() string { return filepath.Join(f.hub.Dir, f.name) }

func fileName(number int) string { return fmt.Sprintf("%05d.txt", number) }

func fileContent(name string) string { return strings.Repeat(name, 100) }

// drop adds a file by renaming it, so that the hub never sees a part of it.
func (f *folder) drop(t *testing.T) {
	name, draft := fileName(f.dropped), filepath.Join(f.hub.Dir, "draft")
	hubtest.WriteFile(t, draft, fileContent(name))
	hubtest.Must(t, os.Rename(draft, filepath.Join(f.path(), name)))
	f.dropped++
}

// audit takes every file from the queue. It then drops one more and takes that,
// by when the flow has had another look at all the others.
func (f *folder) audit(t *testing.T) {
	c, err := dialAMQP(f.hub.Addr("amqp"), f.name, false)
	hubtest.Must(t, err)
	defer c.close()
	seen := map[string]bool{}
	takeAll := func() bool {
		for {
			d, found, err := c.channel.Get(f.name, true)
			hubtest.Must(t, err)
			if !found {
				return len(seen) == f.dropped
			}
			name, _ := d.Headers["file_name"].(string)
			if seen[name] {
				t.Fatalf("%s/%s was imported twice", f.name, name)
			}
			if name == "" || string(d.Body) != fileContent(name) {
				t.Fatalf("%s/%s arrived as %q", f.name, name, d.Body)
			}
			seen[name] = true
		}
	}
	f.hub.Await("every file in "+f.name, takeAll)
	f.drop(t)
	f.hub.Await("the last file in "+f.name, takeAll)
}

func (f *folder) count(t *testing.T) int {
	entries, err := os.ReadDir(f.path())
	hubtest.Must(t, err)
	return len(entries)
}
