package store

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
)

const (
	formatFile = "format.json"
	lockFile   = "sluice.lock"
	usersFile  = "had-users"
	marksDir   = "confirmed"
	rescueDir  = "rescue"

	formatVersion = 1
	modeSingle    = "single"
	modeCluster   = "cluster"

	privateDir  = 0o700
	privateFile = 0o600
)

// format is the content of formatFile.
type format struct {
	Version int    `json:"version"`
	Mode    string `json:"mode"`
	Node    string `json:"node"`
}

func formatOf(node string) string {
	if node == "" {
		return fmt.Sprintf(`{"version": %d, "mode": %q}`, formatVersion, modeSingle)
	}
	return fmt.Sprintf(`{"version": %d, "mode": %q, "node": %q}`, formatVersion, modeCluster, node)
}

// folder is the absolute path of a data folder.
type folder string

func (f folder) path(parts ...string) string {
	return filepath.Join(string(f), filepath.Join(parts...))
}

func (f folder) streams() string {
	return f.path(server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams")
}

func (f folder) stream(name string) string   { return filepath.Join(f.streams(), name) }
func (f folder) blocks(stream string) string { return filepath.Join(f.stream(stream), "msgs") }
func (f folder) mark(stream string) string   { return f.path(marksDir, stream) }

// streamName gives a name that is safe as a subject and as a file name on any
// system, whether or not it tells case apart. The readable part is for operators.
func streamName(vhost string) string {
	readable := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(vhost))
	if readable == "" {
		readable = "host"
	}
	sum := sha256.Sum256([]byte(vhost))
	return fmt.Sprintf("%.24s-%x", readable, sum[:10])
}

// CheckLock returns the error that Open would, if another process has the folder.
// It creates nothing.
func CheckLock(dir string) error {
	lock := flock.New(folder(dir).path(lockFile), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	if held, err := lock.TryLock(); err == nil && !held {
		return folder(dir).inUse()
	}
	return nil
}

func (f folder) inUse() error {
	return fmt.Errorf("the data folder %s is in use by another Sluice process; stop that one or choose another folder", f)
}

// claim creates the folder or recognises it, and locks it.
func claim(dir, node string) (folder, *flock.Flock, error) {
	if dir == "" {
		return "", nil, errors.New("no data folder is given")
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = makeDurably(dir)
	}
	if err != nil {
		return "", nil, fmt.Errorf("cannot create the data folder: %w", err)
	}
	f := folder(dir)
	// Before the lock, so that somebody else's folder is left without a trace.
	if err := f.refuseForeign(); err != nil {
		return "", nil, err
	}
	lock := flock.New(f.path(lockFile), flock.SetPermissions(privateFile))
	switch held, err := lock.TryLock(); {
	case err != nil:
		return "", nil, fmt.Errorf("cannot lock the data folder %s: %w", f, err)
	case !held:
		return "", nil, f.inUse()
	}
	if err = f.checkFormat(node); err == nil && node == "" {
		err = makeDurably(f.path(marksDir))
	}
	if err != nil {
		return "", nil, errors.Join(err, lock.Unlock())
	}
	return f, lock, nil
}

func (f folder) refuseForeign() error {
	names, err := list(string(f))
	if err != nil {
		return fmt.Errorf("cannot read the data folder: %w", err)
	}
	if slices.Contains(names, formatFile) {
		return nil
	}
	for _, name := range names {
		if name != lockFile && name != "lost+found" {
			return fmt.Errorf("%s is not a Sluice data folder: it holds %q and no %s; choose an empty or new folder, or put %[3]s back if it was removed",
				f, name, formatFile)
		}
	}
	return nil
}

func (f folder) checkFormat(node string) error {
	path, ours := f.path(formatFile), formatOf(node)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		// A mounted volume may belong to someone else; what goes into it is private anyway.
		_ = os.Chmod(string(f), privateDir)
		return writeDurably(path, []byte(ours+"\n"))
	}
	if err != nil {
		return err
	}
	var found format
	switch err := json.Unmarshal(text, &found); {
	case err != nil || found.Version == 0:
		return fmt.Errorf("%s is damaged; restore it from a backup or, if this release of Sluice made the folder, write %s into it", path, ours)
	case found.Version != formatVersion:
		return fmt.Errorf("the data folder %s has format version %d and this Sluice reads version %d; run the release that wrote it, or choose another folder",
			f, found.Version, formatVersion)
	}
	return f.checkMode(found, node)
}

// list names what a folder holds, dotfiles aside. A missing folder holds nothing.
func list(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func exists(path string) (bool, error) {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// writeDurably replaces a file so that a crash leaves the old content or the new.
func writeDurably(path string, content []byte) error {
	dir := filepath.Dir(path)
	draft := filepath.Join(dir, "."+filepath.Base(path)+".new")
	err := writeSynced(draft, os.O_CREATE|os.O_TRUNC, content)
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft)
		return err
	}
	return syncDir(dir)
}

// writeSynced writes content at the start of a file and syncs the whole file.
func writeSynced(path string, flags int, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, privateFile)
	if err != nil {
		return err
	}
	if _, err = file.Write(content); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// makeDurably is os.MkdirAll with each new name synced.
func makeDurably(dir string) error {
	parent := filepath.Dir(dir)
	if found, err := exists(dir); found || err != nil || parent == dir {
		return os.MkdirAll(dir, privateDir)
	}
	if err := makeDurably(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, privateDir); err != nil {
		return err
	}
	return syncDir(parent)
}

// syncUp syncs dir and each folder above it, up to the data folder.
func (f folder) syncUp(dir string) error {
	for ; len(dir) >= len(f); dir = filepath.Dir(dir) {
		if err := syncDir(dir); err != nil || dir == string(f) {
			return err
		}
	}
	return nil
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a folder.
	}
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
