package store

import (
	"errors"
	"io/fs"
	"os"

	"github.com/sluicemq/sluice/gateway/internal/disk"
)

// Users is what a data folder remembers of its users. It only ever rises.
type Users uint32

// The built-in guest lasts until GuestEnded.
const (
	NoUsers Users = iota
	// UsersBesideGuest says that users have been made, but that the hub still needs guest.
	UsersBesideGuest
	GuestEnded
)

// usersTexts are what usersFile and a backup's usersFrame hold.
var usersTexts = [...]string{
	UsersBesideGuest: "This hub has had users, but no administrator.\n",
	GuestEnded:       "This hub has had users.\n",
}

// parseUsers takes anything but the one text for the end of guest, so that damage cannot bring it back.
func parseUsers(text []byte) Users {
	if string(text) == usersTexts[UsersBesideGuest] {
		return UsersBesideGuest
	}
	return GuestEnded
}

func (f folder) readUsers() (Users, error) {
	text, err := os.ReadFile(f.path(usersFile))
	if errors.Is(err, fs.ErrNotExist) {
		return NoUsers, nil
	}
	return parseUsers(text), err
}

// HadUsers reports whether a folder, which need not be open, has had a user. It is false for one that cannot be read.
func HadUsers(dir string) bool {
	_, err := os.Stat(folder(dir).path(usersFile))
	return err == nil
}

// Users returns the highest value with which NoteUsers has succeeded on this folder.
func (s *Folder) Users() Users { return Users(s.users.Load()) }

// NoteUsers records users durably, unless the folder is further on. Calls must not overlap.
func (s *Folder) NoteUsers(users Users) error {
	if users <= s.Users() {
		return nil
	}
	if err := disk.WriteDurably(s.folder.path(usersFile), []byte(usersTexts[users])); err != nil {
		return err
	}
	s.users.Store(uint32(users))
	return nil
}
