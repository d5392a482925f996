package folder

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

const (
	maxElement = 255
	maxName    = 1024
)

// CheckName refuses a name that would leave the folder, end an FTP command, or
// not fit on a common file system.
func CheckName(name string) error {
	why := ""
	switch {
	case len(name) > maxName || slices.ContainsFunc(strings.Split(name, "/"), func(s string) bool { return len(s) > maxElement }):
		why = fmt.Sprintf("is longer than %d bytes, or has a part longer than %d", maxName, maxElement)
	case strings.ContainsFunc(name, unicode.IsControl) || strings.Contains(name, `\`):
		why = "holds a control character or a backslash"
	case !fs.ValidPath(name) || name == "." || !filepath.IsLocal(name):
		why = "is not a UTF-8 name inside the folder"
	default:
		return nil
	}
	return fmt.Errorf("%.300q %s", name, why)
}

// withKey puts key before the extension, shortening the name if it must.
func withKey(name, key string) string {
	dir, file := path.Split(name)
	extension := path.Ext(file)
	if len(extension) > 32 || extension == file {
		extension = ""
	}
	stem, end := strings.TrimSuffix(file, extension), "-"+key+extension
	return dir + strings.ToValidUTF8(stem[:min(len(stem), maxElement-len(end))], "") + end
}
