package main

import (
	"fmt"
	"syscall"

	"github.com/dustin/go-humanize"
)

// A storageWorkload puts a backlog, or the hub's memory, to a use that is hard on it.
// It becomes two workloads: one at its size, and one at ten times or a tenth of that.
type storageWorkload struct {
	name    string
	title   string // with %s for the size
	size    int
	largest bool // ten times the size would need over 25 GB of disk or 20 GB of memory
	ours    *contender
	peers   []contender
	// measure is given its size already scaled.
	measure func(t *trial, b broker, size int) []figure
}

func (s storageWorkload) at(suffix string, size int) workload {
	return workload{
		name: s.name + suffix, title: fmt.Sprintf(s.title, humanize.Comma(int64(size))), ours: s.ours, peers: s.peers, long: true, storage: true,
		measure: func(t *trial, b broker) []figure { return s.measure(t, b, scaled(size)) },
	}
}

func storageWorkloads() (list []workload) {
	rabbit := []contender{classic}
	for _, s := range []storageWorkload{
		{name: "retries", title: "%s retries with jittered times to live", size: 500_000, peers: rabbit, measure: retries},
		{name: "few-queues", title: "Draining 20 of 500 queues that share %s messages", size: 500_000, peers: rabbit, measure: fewQueues},
		{name: "priorities", title: "Draining %s messages of ten priorities", size: 500_000, peers: rabbit, measure: priorities},
		{name: "cluster-few-queues", title: "Three nodes: draining 20 of 500 queues that share %s messages", size: 500_000, largest: true, ours: &sluiceTrio, measure: fewQueues},
		{name: "cluster-priorities", title: "Three nodes: draining %s messages of ten priorities", size: 500_000, largest: true, ours: &sluiceTrio, measure: priorities},
		{name: "delays", title: "%s messages with random delays", size: 500_000, measure: delays},
		{name: "queued", title: "%s queued of 1 KiB, and a restart after a kill", size: 10_000_000, largest: true, peers: rabbit, measure: queued(1024)},
		{name: "queued-16b", title: "%s queued of 16 B, and a restart after a kill", size: 10_000_000, peers: rabbit, measure: queued(16)},
		{name: "stream-retained", title: "%s retained in a stream, of 16 B", size: 10_000_000, ours: &sluiceStream, peers: []contender{rabbitStream}, measure: retained},
		{
			name: "takeover", title: "A takeover after SIGKILL with %s queued of 16 B", size: 10_000_000, largest: true,
			ours: &sluiceTrio, peers: []contender{quorumTrio}, measure: takeover(syscall.SIGKILL),
		},
		{
			name: "handover", title: "A takeover after SIGTERM with %s queued of 16 B", size: 10_000_000, largest: true,
			ours: &sluiceTrio, peers: []contender{quorumTrio}, measure: takeover(syscall.SIGTERM),
		},
		{name: "vhosts", title: "%s virtual hosts with 5 MiB each", size: 500, largest: true, peers: rabbit, measure: virtualHosts},
		{name: "large-consumers", title: "%s busy consumers of 20 MiB messages", size: 150, largest: true, peers: rabbit, measure: largeConsumers},
		{name: "large-file", title: "A file of %s MiB through two flows", size: 500, largest: true, measure: largeFile},
		{
			name: "large-senders", title: "%s senders of 15 MiB at once", size: 100, largest: true,
			ours: configured(mailboxConfig), peers: append(otherListeners(), classic), measure: largeSenders,
		},
		{name: "disk-half", title: "Traffic beside a backlog of half of a limits.disk of %s MiB", size: 1024, measure: besideBacklog(0.5)},
		{name: "disk-most", title: "Traffic beside a backlog of nearly nine tenths of a limits.disk of %s MiB", size: 1024, measure: besideBacklog(0.895)},
		{name: "crowd-returned", title: "%s messages return to a queue with many consumers", size: 200_000, peers: rabbit, measure: crowds(returned)},
		{name: "crowd-due", title: "%s messages fall due on a queue with many consumers", size: 200_000, measure: crowds(fallingDue)},
		{name: "manage", title: "Browse, export and move %s of 1 KiB", size: 1_000_000, measure: manage},
		{name: "kept-few", title: "A new file beside %s kept ones", size: 1000, measure: keptFiles},
		{name: "kept-files", title: "A new file beside %s kept ones", size: 100_000, measure: keptFiles},
		{name: "long-transaction", title: "A transaction of %s messages of 100 B", size: 500_000, peers: rabbit, measure: longTransaction},
	} {
		if s.largest {
			list = append(list, s.at("-tenth", s.size/10), s.at("", s.size))
		} else {
			list = append(list, s.at("", s.size), s.at("-x10", s.size*10))
		}
	}
	return list
}
