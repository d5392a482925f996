package rabbitapi

import (
	"cmp"
	"strconv"

	"github.com/sluicemq/sluice/gateway/internal/manage"
)

var nodeRoutes = []route{
	{"GET nodes", monitoring, getNodes},
	{"GET nodes/{name}", monitoring, getNode},
}

type node struct {
	Name    string `json:"name"`
	Type    string `json:"type"`
	Running bool   `json:"running"`
	// Partitions is always empty: a node that is cut off serves nothing, and is shown as not running.
	Partitions []string `json:"partitions"`
	*process
}

type process struct {
	RabbitMQVersion string `json:"rabbitmq_version"`
	ProductVersion  string `json:"product_version"`
	PID             string `json:"os_pid"`
	Processors      int    `json:"processors"`
	Uptime          int64  `json:"uptime"`
	MemoryUsed      int64  `json:"mem_used"`
	MemoryLimit     int64  `json:"mem_limit"`
	// MemoryAlarm is never set: at the limit senders wait their turn, and none is blocked.
	MemoryAlarm bool  `json:"mem_alarm"`
	DiskFree    int64 `json:"disk_free,omitempty"`
	DiskAlarm   bool  `json:"disk_free_alarm"`
	FilesUsed   int64 `json:"fd_used,omitempty"`
	FilesTotal  int64 `json:"fd_total"`
}

func nodeOf(n manage.Node) node {
	row := node{Name: n.Name, Type: "disc", Running: n.Running, Partitions: []string{}}
	if p := n.Process; p != nil {
		row.process = &process{
			RabbitMQVersion: followedVersion, ProductVersion: p.Version, PID: strconv.Itoa(p.PID), Processors: p.Processors, Uptime: p.Uptime.Milliseconds(),
			MemoryUsed: p.MemoryBytes, MemoryLimit: p.MemoryLimit, DiskFree: p.DiskFree, DiskAlarm: p.Full, FilesUsed: p.OpenFiles, FilesTotal: p.MaxOpenFiles,
		}
	}
	return row
}

func getNodes(c *call) error {
	all, err := c.operator.Nodes(c.context())
	if err != nil {
		return err
	}
	var rows []node
	for _, each := range all {
		rows = append(rows, nodeOf(each))
	}
	return writeList(c, rows, func(n node) string { return n.Name })
}

func getNode(c *call) error {
	all, err := c.operator.Nodes(c.context())
	for _, each := range all {
		if each.Name == c.param("name") {
			return writeJSON(c, nodeOf(each))
		}
	}
	return cmp.Or[error](err, errNotFound)
}

type listener struct {
	Node     string `json:"node"`
	Protocol string `json:"protocol"`
	Address  string `json:"ip_address"`
	Port     int    `json:"port"`
	TLS      bool   `json:"tls"`
}

// listenersOf returns this node's.
func listenersOf(manager *manage.Manager) (all []listener) {
	for _, l := range manager.Listeners() {
		protocol := l.Protocol
		if l.SpeaksTLS() {
			protocol = protocolOverTLS(protocol)
		}
		for _, address := range l.Addrs() {
			all = append(all, listener{manager.NodeName(), protocol, address.IP.String(), address.Port, l.SpeaksTLS()})
		}
	}
	return all
}

func protocolOverTLS(protocol string) string {
	if protocol == "http" {
		return "https"
	}
	return protocol + "/ssl"
}
