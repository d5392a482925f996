package crash

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// stompClient speaks STOMP 1.2 without the hub's own codec, so that they share no fault.
type stompClient struct {
	conn        net.Conn
	r           *bufio.Reader
	w           *bufio.Writer
	early       []frame // messages that came while a receipt was awaited
	destination string
	transaction bool
}

type frame struct {
	command string
	headers map[string]string
	body    []byte
}

func dialSTOMP(addr, queue string, transaction bool) (*stompClient, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	conn.SetDeadline(time.Now().Add(hubtest.Patience))
	c := &stompClient{conn: conn, r: bufio.NewReader(conn), w: bufio.NewWriter(conn), destination: "destination:/queue/" + queue, transaction: transaction}
	c.write("CONNECT", nil, "accept-version:1.2", "host:/", "login:guest", "passcode:guest")
	if _, err := c.await("CONNECTED"); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *stompClient) write(command string, body []byte, headers ...string) {
	fmt.Fprintf(c.w, "%s\n%s\n\n", command, strings.Join(headers, "\n"))
	c.w.Write(body)
	c.w.WriteByte(0)
}

func (c *stompClient) read() (frame, error) {
	f := frame{headers: map[string]string{}}
	for {
		line, err := c.r.ReadString('\n')
		if err != nil {
			return f, err
		}
		line = strings.TrimSuffix(line, "\n")
		if f.command == "" {
			f.command = line
		} else if name, value, found := strings.Cut(line, ":"); found {
			f.headers[name] = value
		} else {
			break
		}
	}
	length, _ := strconv.Atoi(f.headers["content-length"])
	f.body = make([]byte, length)
	if _, err := io.ReadFull(c.r, f.body); err != nil {
		return f, err
	}
	_, err := c.r.ReadBytes(0)
	return f, err
}

func (c *stompClient) await(command string) (frame, error) {
	if err := c.w.Flush(); err != nil {
		return frame{}, err
	}
	for {
		f, err := c.read()
		if err != nil || f.command == command {
			return f, err
		}
		if f.command == "ERROR" {
			return f, fmt.Errorf("ERROR frame %v", f.headers)
		}
		if f.command != "MESSAGE" {
			return f, broken("%s frame %v", f.command, f.headers)
		}
		c.early = append(c.early, f)
	}
}

// each writes count frames, as one transaction or with a receipt apiece, and
// reports those that the hub confirms.
func (c *stompClient) each(count int, write func(i int, header string), confirmed func(i int)) error {
	if c.transaction {
		c.write("BEGIN", nil, "transaction:t")
		for i := range count {
			write(i, "transaction:t")
		}
		c.write("COMMIT", nil, "transaction:t", "receipt:commit")
		if _, err := c.await("RECEIPT"); err != nil {
			return err
		}
		for i := range count {
			confirmed(i)
		}
		return nil
	}
	for i := range count {
		write(i, fmt.Sprint("receipt:", i))
	}
	for i := range count {
		f, err := c.await("RECEIPT")
		if err != nil {
			return err
		}
		if id := f.headers["receipt-id"]; id != strconv.Itoa(i) {
			return broken("receipt %q came in place of %d", id, i)
		}
		confirmed(i)
	}
	return nil
}

func (c *stompClient) send(bodies [][]byte, confirmed func(int)) error {
	return c.each(len(bodies), func(i int, header string) {
		c.write("SEND", bodies[i], c.destination, fmt.Sprint("content-length:", len(bodies[i])), header)
	}, confirmed)
}

func (c *stompClient) subscribe() error {
	c.write("SUBSCRIBE", nil, "id:0", c.destination, "ack:client-individual", fmt.Sprint("prefetch-count:", prefetch))
	return c.w.Flush()
}

func (c *stompClient) receive() (d delivery, err error) {
	var f frame
	if len(c.early) > 0 {
		f, c.early = c.early[0], c.early[1:]
	} else {
		f, err = c.await("MESSAGE")
	}
	return delivery{body: f.body, redelivered: f.headers["redelivered"] == "true", tag: f.headers["ack"]}, err
}

func (c *stompClient) acknowledge(batch []delivery) (bool, error) {
	return false, c.each(len(batch), func(i int, header string) {
		c.write("ACK", nil, "id:"+batch[i].tag, header)
	}, func(int) {})
}

func (c *stompClient) close() { _ = c.conn.Close() }
