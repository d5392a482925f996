package encryption

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/integration/hubtest"
)

const marker = "CLASSIFIED"

var oldKey, newKey = seal.Generate(), seal.Generate()

// keys returns the section that has both keys, or only the new one.
func keys(withOld bool) string {
	if withOld {
		return fmt.Sprintf("encryption_keys: {old: %q, new: %q}\n", oldKey, newKey)
	}
	return fmt.Sprintf("encryption_keys: {new: %q}\n", newKey)
}

// guest is there for the commands. eye monitors, and clerk may read only the dead letters.
const users = `
users:
  guest: {password: guest, admin: true}
  eye: {password: eye, monitor: true}
  clerk: {password: clerk, read: [dead]}
`

func get(t *testing.T, hub *hubtest.Hub, user, path string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, hub.URL(path), nil)
	hubtest.Must(t, err)
	request.SetBasicAuth(user, user)
	response, err := http.DefaultClient.Do(request)
	hubtest.Must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	hubtest.Must(t, err)
	return string(answer)
}

func isInClear(data []byte) bool { return bytes.Contains(data, []byte(marker)) }

// isUnderOldKey looks for the key's id, which starts each box, apart from where the journal notes its name.
func isUnderOldKey(data []byte) bool {
	key, _ := seal.Parse(oldKey) // Generate made it
	id := key.ID()
	return bytes.Count(data, id[:]) > bytes.Count(data, append(id[:], "\x03old"...))
}

// files returns those of the data folder whose content meets a test.
func files(t *testing.T, hub *hubtest.Hub, test func([]byte) bool) (paths []string) {
	t.Helper()
	hubtest.Must(t, filepath.WalkDir(hub.DataDir(), func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && entry.Type().IsRegular() {
			data, err = os.ReadFile(path)
		}
		if test(data) {
			paths = append(paths, path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // the hub is running
		}
		return err
	}))
	return paths
}

// wantNoneStored checks the data folder and a new backup.
func wantNoneStored(t *testing.T, hub *hubtest.Hub, test func([]byte) bool) {
	t.Helper()
	if paths := files(t, hub, test); len(paths) > 0 {
		t.Errorf("these files have it: %q", paths)
	}
	backup := get(t, hub, "guest", "/api/v1/backup")
	if !strings.HasPrefix(backup, "Sluice backup") || test([]byte(backup)) {
		t.Errorf("a new backup has it, or has failed: %.40q", backup)
	}
}

func wantNoMarker(t *testing.T, where, text string) {
	t.Helper()
	for line := range strings.Lines(text) {
		if at := strings.Index(line, marker); at >= 0 {
			t.Errorf("%s has the marker: %s", where, line[max(at-200, 0):min(at+50, len(line))])
		}
	}
}
