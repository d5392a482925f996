package metrics

import (
	"time"
)

// processFigures returns the gauges that the system has about this process, by Prometheus's names.
func (s *rabbitScrape) processFigures() map[string]float64 {
	figures := map[string]float64{}
	families, _ := s.process.Gather() // it returns all that it could gather
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			figures[family.GetName()] = metric.GetGauge().GetValue()
		}
	}
	return figures
}

func (s *rabbitScrape) addUsage(r *row) {
	process := s.processFigures()
	if open, known := process["process_open_fds"]; known {
		r.add("process_open_fds", "Open files and sockets.", open)
	}
	if resident, known := process["process_resident_memory_bytes"]; known {
		r.add("process_resident_memory_bytes", "The process's resident size.", resident)
	}
	if free, _, known := s.hub.Core.Volume(); known {
		r.add("disk_space_available_bytes", "Free space on the data folder's volume.", float64(free))
	}
}

func (s *rabbitScrape) addLimits(r *row) {
	if most, known := s.processFigures()["process_max_fds"]; known {
		r.add("process_max_fds", "The limit on open files and sockets.", most)
	}
	// limits.memory bounds only messages, so a healthy process is often larger than it.
	if most, known := machineMemory(); known {
		r.add("resident_memory_limit_bytes", "The memory of the container or the machine.", float64(most))
	}
	if _, least, known := s.hub.Core.Volume(); known {
		r.add("disk_space_available_limit_bytes", "The free space at which senders wait.", float64(least))
	}
	r.add("erlang_uptime_seconds", "The time since the hub started. It has no Erlang; dashboards read this name.", time.Since(s.manager.Started()).Seconds())
}

func (s *rabbitScrape) addAlarms(r *row) {
	unreachable := 0
	for _, node := range s.hub.ClusterView().Nodes {
		if !node.Online {
			unreachable++
		}
	}
	r.add("alarms_free_disk_space_watermark", "1 while senders are refused for lack of space.", truth(s.hub.Core.Summary().Full))
	r.add("alarms_memory_used_watermark", "1 while a sender waits for limits.memory.", truth(s.hub.Core.SendersAwaitMemory()))
	r.add("unreachable_cluster_peers_count", "Nodes that this one does not hear from.", float64(unreachable))
}
