// Package hubtest runs the built sluice binary, and the programs around it, for
// black-box tests and benchmarks. It is not API.
//
//	hub := hubtest.Start(t, "queues: {orders: {max_deliveries: 2}}")
//	conn, err := amqp.Dial(hub.AMQPURL())
//
// Whatever it starts is ended when the test ends, and a failed test prints the logs.
package hubtest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Patience bounds every wait. It is long because it only matters to a test that
// is about to fail, and tests must pass on an overloaded machine.
var Patience = 2 * time.Minute

// T is the part of testing.TB that this package uses.
type T interface {
	Helper()
	Cleanup(func())
	TempDir() string
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Eventually polls until done reports true, and fails the test after Patience.
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	start := time.Now()
	for !done() {
		waited := time.Since(start)
		if waited > Patience {
			t.Fatalf("waited %s for %s", Patience, what)
		}
		time.Sleep(min(time.Millisecond+waited/20, 200*time.Millisecond))
	}
}

// Reserved ports lie below the range from which kernels serve port 0 and
// outgoing connections.
const firstPort, portCount = 17000, 8000

// FreePort reserves a loopback TCP port until the test ends, so a server may stop
// and come back on it. Other tests, in any process, see the reservation as a UDP
// socket on the same number.
func FreePort(t T) int {
	t.Helper()
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		claim, err := net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		// Dialling, unlike a trial listener, leaves no socket for a concurrent fork to hold open.
		if accepts(loopback(port)) {
			_ = claim.Close()
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		return port
	}
	t.Fatalf("no free port from %d to %d", firstPort, firstPort+portCount)
	return 0
}

// FreeAddr is FreePort as 127.0.0.1:PORT.
func FreeAddr(t T) string {
	t.Helper()
	return loopback(FreePort(t))
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

func accepts(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// WriteFile writes a file and the folders above it.
func WriteFile(t T, path, content string) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(content), 0o600))
}
