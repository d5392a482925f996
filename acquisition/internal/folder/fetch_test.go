package folder

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/remote"
)

// A script is a folder of the files a and b and an intake, and records what is done to both.
type script struct {
	FS
	acquisition.Intake
	readErr, statErr error
	size             int64 // as Stat gives it
	steps            []string
}

func (s *script) List(context.Context, string) ([]remote.Entry, error) {
	return []remote.Entry{{Name: "a", Size: 1}, {Name: "b", Size: 1}}, nil
}

func (s *script) Stat(context.Context, string) (remote.Entry, error) {
	return remote.Entry{Size: s.size}, s.statErr
}

func (s *script) Read(_ context.Context, name string, w io.Writer) error {
	if s.readErr != nil {
		return s.readErr
	}
	s.steps = append(s.steps, "read "+name)
	_, err := w.Write([]byte("x"))
	return err
}

func (s *script) Take(ctx context.Context, l acquisition.Listing) error {
	return l.Fetch(ctx, []int{0, 1})
}

func (s *script) NewBody(_ context.Context, size int) ([]byte, error) {
	return make([]byte, 0, size), nil
}

func (s *script) Put(_ context.Context, item acquisition.Item) error {
	s.steps = append(s.steps, "put "+item.Name)
	return nil
}

func (s *script) Sync(context.Context) error {
	s.steps = append(s.steps, "sync")
	return nil
}

func (s *script) SetAside(_, name string, why error) {
	s.steps = append(s.steps, name+": "+why.Error())
}
func (s *script) Known(string) bool   { return false }
func (s *script) Again(time.Duration) {}

func (s *script) source() *Source {
	return &Source{fs: s, Env: acquisition.Env{MaxSize: 10, Target: &endpoint.Target{URL: &url.URL{}}}}
}

func (s *script) expect(t *testing.T, source *Source, steps ...string) {
	t.Helper()
	if err := source.Poll(t.Context(), s); err != nil || !slices.Equal(s.steps, steps) {
		t.Fatalf("got %q, %v; want %q", s.steps, err, steps)
	}
}

func TestARemovedFileIsOnDiskBeforeTheNextIsRead(t *testing.T) {
	s := &script{statErr: &remote.Refusal{Err: fs.ErrNotExist}}
	source := s.source()
	source.After = "delete"
	s.expect(t, source, "read a", "put a", "sync", "read b", "put b", "sync")
}

func TestAWholeFileIsStoredThoughItCannotBeLookedAtAgain(t *testing.T) {
	s := &script{statErr: &remote.Refusal{Err: errors.New("not now")}}
	s.expect(t, s.source(), "read a", "put a", "read b", "put b")
}

func TestAFileThatStaysOpenShowsInTheStatusAfterAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{readErr: &remote.Refusal{Err: ErrBeingWritten}, size: 1}
		source := s.source()
		s.expect(t, source)
		time.Sleep(reportAfter)
		s.expect(t, source, "a: "+ErrBeingWritten.Error(), "b: "+ErrBeingWritten.Error())
	})
}
