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
	m.control.Budget().SetVolume(used + free - min(maxReserve, (used+free)/3))
}
