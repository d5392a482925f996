package segment

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/gateway/internal/indexfile"
)

// A start from a checkpoint reads none of the older files. So that it notices one that has gone or been cut, the
// checkpoint is stored with a list of them. That is each file's first record, stamp and size; then
// comes the length of the list, and the CRC-32 of both.
const listedSize, trailerSize = 24, 8

// indexFiles are those of a Log.
type indexFiles struct {
	*indexfile.Files
	log *Log
}

// IndexFiles implements journal.Log. They are in the log's own folder, and so go wherever that goes.
func (l *Log) IndexFiles() journal.IndexFiles { return indexFiles{l.index, l} }

func (x indexFiles) SetCheckpoint(data []byte) error {
	if data != nil {
		list := x.log.listFiles()
		list = le.AppendUint32(list, uint32(len(list)))
		data = slices.Concat(data, le.AppendUint32(list, crc32.ChecksumIEEE(list)))
	}
	return x.Files.SetCheckpoint(data)
}

var errBadList = errors.New("its list of files is damaged")

// Checkpoint fails if the files are not those that the checkpoint was made of. The
// journal then reads them all, which shows what is lost, if anything is.
func (x indexFiles) Checkpoint() ([]byte, error) {
	data, err := x.Files.Checkpoint()
	if data == nil || err != nil {
		return nil, err
	}
	end := len(data) - trailerSize
	if end < 0 {
		return nil, errBadList
	}
	start := int64(end) - int64(le.Uint32(data[end:]))
	if start < 0 || crc32.ChecksumIEEE(data[start:end+4]) != le.Uint32(data[end+4:]) {
		return nil, errBadList
	}
	if err := x.log.checkFiles(data[start:end]); err != nil {
		return nil, err
	}
	x.log.scrubber.start(x.log)
	return data[:start], nil
}

func (l *Log) listFiles() (list []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range l.files {
		list = le.AppendUint64(le.AppendUint64(le.AppendUint64(list, f.first), f.stamp), uint64(f.size))
	}
	return list
}

// checkFiles passes over the listed files that have been purged since.
func (l *Log) checkFiles(list []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	present := l.files
	for ; len(list) >= listedSize; list = list[listedSize:] {
		listed, size := name{le.Uint64(list), le.Uint64(list[8:])}, int64(le.Uint64(list[16:]))
		if len(l.files) > 0 && listed.first < l.files[0].first {
			continue
		}
		if len(present) == 0 || present[0].name != listed || present[0].size < size {
			return fmt.Errorf("%s is missing or cut short", listed.in(l.dir))
		}
		present = present[1:]
	}
	return nil
}
