package store

import (
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
)

// pendingDir, in rescueDir, holds the copies made since the last successful start.
const pendingDir = "pending"

// seal records how a clean stop left the newest block.
func (s *Store) seal(h *host) error {
	_, content, err := newestBlock(s.folder.blocks(h.stream))
	if err != nil {
		return err
	}
	return h.mark.save(func(at *position) { at.seal = crc32.ChecksumIEEE(content) })
}

// prepare readies a stream for JetStream's recovery, unless its newest block is
// as a clean stop left it.
func (s *Store) prepare(stream string, h *host, afterFailure bool) error {
	dir := s.folder.blocks(stream)
	path, content, err := newestBlock(dir)
	if err != nil {
		return err
	}
	if h != nil && h.mark.position().seal == crc32.ChecksumIEEE(content) {
		return nil
	}
	// From a stale index JetStream would keep the numbers of lost records, and
	// so turn a short stream, which an operator can accept, into one with a gap.
	if err := os.Remove(filepath.Join(dir, "index.db")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if path == "" {
		return nil
	}
	// A full volume must not keep the hub from starting: only a running hub frees space.
	if err := s.rescue(stream, filepath.Base(path), content); err != nil {
		s.log.Warn("cannot copy the newest block aside before recovery", "block", path, "error", err)
	}
	// The last record may have been written and never synced, and is about to be
	// served. After a failed sync the kernel counts the pages as clean, so only
	// writing them again gets them to the disk.
	if !afterFailure {
		content = nil
	}
	if err := writeSynced(path, 0, content); err != nil {
		return err
	}
	return syncDir(dir)
}

// rescue copies a block aside, since recovery cuts it at the first bad byte.
// A copy from a start that then failed is the better one, and stays.
func (s *Store) rescue(stream, block string, content []byte) error {
	dir := s.folder.path(rescueDir, pendingDir, stream)
	if earlier, err := list(dir); err != nil || len(earlier) > 0 {
		return err
	}
	if err := makeDurably(dir); err != nil {
		return err
	}
	return writeDurably(filepath.Join(dir, block), content)
}

// settleRescued ends a successful start. A copy is kept only if recovery cut
// its block, and then replaces the stream's previous one.
func (s *Store) settleRescued() error {
	pending := s.folder.path(rescueDir, pendingDir)
	streams, err := list(pending)
	if err != nil {
		return err
	}
	for _, stream := range streams {
		blocks, err := list(filepath.Join(pending, stream))
		if err != nil {
			return err
		}
		if len(blocks) == 0 {
			continue
		}
		cut := size(filepath.Join(pending, stream, blocks[0])) - size(filepath.Join(s.folder.blocks(stream), blocks[0]))
		if cut <= 0 {
			continue
		}
		kept := s.folder.path(rescueDir, stream)
		if err := errors.Join(os.RemoveAll(kept), os.Rename(filepath.Join(pending, stream), kept)); err != nil {
			return err
		}
		s.log.Warn("recovery dropped the unreadable end of a journal", "bytes", cut, "copy", filepath.Join(kept, blocks[0]))
	}
	return os.RemoveAll(pending)
}

// size counts a missing file as empty.
func size(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}
