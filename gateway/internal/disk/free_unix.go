//go:build unix

package disk

import "golang.org/x/sys/unix"

// Free returns how many bytes the volume of dir still offers this process.
func Free(dir string) (int64, error) {
	var volume unix.Statfs_t
	if err := unix.Statfs(dir, &volume); err != nil {
		return 0, err
	}
	return int64(volume.Bavail) * int64(volume.Bsize), nil //nolint:unconvert // The field types differ between systems.
}
