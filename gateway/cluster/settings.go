package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Settings are the cluster section of the configuration.
type Settings struct {
	Node      string   `yaml:"node" setting:"required" doc:"This node's name, which it keeps for good. With ${HOSTNAME}, all nodes can share one file."`
	Listen    string   `yaml:"listen" setting:"required" doc:"The address for all traffic between the nodes, such as 10.0.0.1:6222 or 0.0.0.0:6222."`
	Advertise string   `yaml:"advertise" doc:"The address at which the others reach this node. The default is listen or, if that names no host, this node's entry in peers."`
	Peers     []string `yaml:"peers" setting:"required" doc:"The addresses of all nodes, this one included. They may be DNS names."`
	Secret    string   `yaml:"secret" setting:"required,secret" doc:"What the nodes know each other by, and encrypt their traffic with. It must be random, and have at least 16 bytes."`
	Replicas  int      `yaml:"replicas" doc:"How many nodes keep each virtual host: 3 or 5. The default is 5 with five peers or more, and otherwise 3."`
}

const (
	maxPeers = 15
	// minSecret is in bytes. Whoever reaches the port can guess at the secret offline.
	minSecret = 16
)

var nodeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

// Validate is called when the section is decoded.
func (s Settings) Validate() error {
	switch {
	case !nodeName.MatchString(s.Node):
		return errors.New("node: a name has up to 128 letters, digits, dots, hyphens and underscores, and starts with a letter or digit")
	case len(s.Secret) < minSecret:
		return fmt.Errorf("secret: needs at least %d bytes, since it gives every right; give all nodes the same output of openssl rand -hex 32", minSecret)
	case s.Replicas != 0 && s.Replicas != 3 && s.Replicas != 5:
		return errors.New("replicas: must be 3 or 5")
	case !isAddress(s.Listen, true):
		return fmt.Errorf("listen: %q is not an address with a port, such as 10.0.0.1:6222", s.Listen)
	case s.Advertise != "" && !isAddress(s.Advertise, false):
		return fmt.Errorf("advertise: %q is not an address that other nodes can dial, such as 10.0.0.1:6222", s.Advertise)
	}
	for i, peer := range s.Peers {
		if !isAddress(peer, false) {
			return fmt.Errorf("peers: %q is not an address that other nodes can dial, such as 10.0.0.1:6222", peer)
		} else if slices.Contains(s.Peers[:i], peer) {
			return fmt.Errorf("peers: %s is there twice", peer)
		}
	}
	// Two other nodes are enough, where the list plainly leaves this one out.
	if others := slices.DeleteFunc(slices.Clone(s.Peers), s.isOwn); len(others) < 2 {
		return fmt.Errorf("peers: list 3 to %d nodes, this one included; two could not outlast the loss of either", maxPeers)
	}
	if len(s.Peers) > maxPeers {
		return fmt.Errorf("peers: list 3 to %d nodes, not %d", maxPeers, len(s.Peers))
	}
	return nil
}

func (s Settings) isOwn(address string) bool { return address == s.Listen || address == s.Advertise }

func isAddress(address string, mayBeAny bool) bool {
	host, port, err := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(port, 10, 16)
	return err == nil && portErr == nil && number > 0 && (mayBeAny || !isAnyHost(host))
}

func isAnyHost(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

// SameNode reports whether a running node can go from one section to the other.
// Either may be nil. Nodes that join introduce themselves, so peers can wait for the next start.
func (s *Settings) SameNode(other *Settings) bool {
	if s == nil || other == nil {
		return s == other
	}
	return s.Node == other.Node && s.Listen == other.Listen && s.Advertise == other.Advertise && s.Secret == other.Secret && s.Replicas == other.Replicas
}

func (s *Settings) replicas() int {
	switch {
	case s.Replicas != 0:
		return s.Replicas
	case len(s.Peers) >= 5:
		return 5
	}
	return 3
}

// advertised returns the address at which other nodes reach this one.
func (s *Settings) advertised() (string, error) {
	host, port, _ := net.SplitHostPort(s.Listen)
	if s.Advertise != "" {
		return s.Advertise, nil
	} else if !isAnyHost(host) {
		return s.Listen, nil
	}
	for _, isThisNode := range []func(host string) bool{s.isNamedBy, isThisMachine} {
		for _, peer := range s.Peers {
			if host, peerPort, _ := net.SplitHostPort(peer); peerPort == port && isThisNode(host) {
				return peer, nil
			}
		}
	}
	return "", fmt.Errorf("cluster.listen is %s, and no entry of cluster.peers is this node's name or an address of this machine; set cluster.advertise to the address at which the others reach it", s.Listen)
}

func (s *Settings) isNamedBy(host string) bool {
	return net.ParseIP(host) == nil && strings.HasPrefix(strings.ToLower(host)+".", strings.ToLower(s.Node)+".")
}

func isThisMachine(host string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupIP(ctx, "ip", host) // a peer that is down may have no address
	own, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(own, func(addr net.Addr) bool {
		prefix, ok := addr.(*net.IPNet)
		return ok && slices.ContainsFunc(ips, prefix.IP.Equal)
	})
}

// members returns the peers with this node among them. A new cluster takes their
// number for its size.
func (s *Settings) members(own string) []string {
	if len(s.Peers) == 2 && !slices.Contains(s.Peers, own) {
		return append(slices.Clone(s.Peers), own)
	}
	return s.Peers
}
