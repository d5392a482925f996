package vhosts

import (
	"time"
)

// maxReserve is the most that is kept free on the volume, so that
// acknowledgements and copy-forward still have room when senders have none.
const maxReserve = 256 << 20

func (m *Manager) watchVolume() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-m.stop:
			return
		case <-ticker.C:
			m.measureVolume()
		}
	}
}

func (m *Manager) measureVolume() {
	if m.options.FreeSpace == nil {
		return
	}
	used := m.control.Budget().Disk()
	free, err := m.options.FreeSpace()
	if err != nil {
		m.options.Logger.Warn("cannot measure the free space for the data folder", "error", err)
		return
	}
	m.control.Budget().SetVolume(used + free - reserve(used+free))
}

// reserve returns how much is kept free of the room that the journals have on the volume.
func reserve(room int64) int64 { return min(maxReserve, room/3) }

// Volume returns the free bytes on the data folder's volume, and how few of them make senders wait.
func (m *Manager) Volume() (free, least int64, known bool) {
	if m.options.FreeSpace == nil {
		return 0, 0, false
	}
	free, err := m.options.FreeSpace()
	return free, reserve(m.control.Budget().Disk() + free), err == nil
}
