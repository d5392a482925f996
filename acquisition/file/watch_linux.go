package file

import "golang.org/x/sys/unix"

// zfsMagic is OpenZFS's type of file system, which package unix does not name.
const zfsMagic = 0x2fc12fc1

// notifiesAll reports whether a folder is on a file system that only this machine writes to, so that inotify hears of changes.
func notifiesAll(dir string) bool {
	var volume unix.Statfs_t
	if err := unix.Statfs(dir, &volume); err != nil {
		return false
	}
	switch uint32(volume.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, zfsMagic, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return true
	}
	return false
}
