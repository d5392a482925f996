//go:build interop

package cluster

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/integration/hubtest"
)

const prefetch = 50

// A speaker is a client of one queue. It has no time-outs: a cluster that leaves
// it hanging stalls the load, which fails the test. Closing its socket ends it.
type speaker interface {
	send(bodies [][]byte, confirmed func(i int)) error
	// subscribe's channel is closed when the connection ends.
	subscribe() (<-chan delivery, error)
	// acknowledge returns nil once the hub has confirmed all of them.
	acknowledge([]delivery) error
}

type delivery struct {
	body        []byte
	redelivered bool
	tag         string
}

type amqpSpeaker struct {
	lane
	channel *amqp.Channel
}

func speakAMQP(socket net.Conn, l lane) (speaker, error) {
	conn, err := amqp.Open(socket, amqp.Config{
		SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}}, Vhost: l.vhost, Locale: "en_US", Heartbeat: hubtest.Patience,
	})
	if err != nil {
		return nil, err
	}
	channel, err := conn.Channel()
	return &amqpSpeaker{l, channel}, err
}

func (s *amqpSpeaker) send(bodies [][]byte, confirmed func(int)) (err error) {
	if s.transactions {
		err = s.channel.Tx()
	} else {
		err = s.channel.Confirm(false)
	}
	if err != nil {
		return err
	}
	confirms := make([]*amqp.DeferredConfirmation, len(bodies))
	for i, body := range bodies {
		confirms[i], err = s.channel.PublishWithDeferredConfirm("", s.queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
		if err != nil {
			return err
		}
	}
	if s.transactions {
		if err := s.channel.TxCommit(); err != nil {
			return err
		}
	}
	for i, confirm := range confirms {
		if !s.transactions && !confirm.Wait() {
			return errors.New("a message was not confirmed")
		}
		confirmed(i)
	}
	return nil
}

// subscribe selects transactions, because a commit is how AMQP confirms an acknowledgement.
func (s *amqpSpeaker) subscribe() (<-chan delivery, error) {
	if err := errors.Join(s.channel.Tx(), s.channel.Qos(prefetch, 0, false)); err != nil {
		return nil, err
	}
	in, err := s.channel.Consume(s.queue, "", false, false, false, false, nil)
	if err != nil {
		return nil, err
	}
	out := make(chan delivery, 2*prefetch)
	go func() {
		defer close(out)
		for d := range in {
			out <- delivery{d.Body, d.Redelivered, strconv.FormatUint(d.DeliveryTag, 10)}
		}
	}()
	return out, nil
}

func (s *amqpSpeaker) acknowledge(batch []delivery) error {
	for _, d := range batch {
		tag, _ := strconv.ParseUint(d.tag, 10, 64)
		if err := s.channel.Ack(tag, false); err != nil {
			return err
		}
	}
	return s.channel.TxCommit()
}

// A stompSpeaker does without the hub's own codec, so that the two share no fault.
type stompSpeaker struct {
	lane
	out      *bufio.Writer
	messages chan delivery
	answers  chan string // a command, with the reason if it is ERROR
}

func speakSTOMP(socket net.Conn, l lane) (speaker, error) {
	s := &stompSpeaker{l, bufio.NewWriter(socket), make(chan delivery, 2*prefetch), make(chan string, 2*prefetch)}
	go s.read(bufio.NewReader(socket))
	s.write("CONNECT", nil, "accept-version:1.2", "host:"+l.vhost, "login:"+user, "passcode:"+password)
	return s, s.await("CONNECTED")
}

func (s *stompSpeaker) read(in *bufio.Reader) {
	defer close(s.messages)
	defer close(s.answers)
	for {
		command, headers := "", map[string]string{}
		for {
			line, err := in.ReadString('\n')
			if err != nil {
				return
			}
			line = strings.TrimSuffix(line, "\n")
			if command == "" {
				command = line
			} else if name, value, found := strings.Cut(line, ":"); found {
				headers[name] = value
			} else {
				break
			}
		}
		length, _ := strconv.Atoi(headers["content-length"])
		body := make([]byte, length)
		if _, err := io.ReadFull(in, body); err != nil {
			return
		}
		if _, err := in.ReadBytes(0); err != nil {
			return
		}
		if command == "MESSAGE" {
			s.messages <- delivery{body, headers["redelivered"] == "true", headers["ack"]}
		} else {
			s.answers <- strings.TrimSpace(command + " " + headers["receipt-id"] + " " + headers["message"])
		}
	}
}

func (s *stompSpeaker) write(command string, body []byte, headers ...string) {
	fmt.Fprintf(s.out, "%s\n%s\n\n%s\x00", command, strings.Join(headers, "\n"), body)
}

func (s *stompSpeaker) await(want string) error {
	if err := s.out.Flush(); err != nil {
		return err
	}
	switch answer, open := <-s.answers; {
	case !open:
		return io.EOF
	case answer != want:
		return errors.New(answer)
	}
	return nil
}

func (s *stompSpeaker) send(bodies [][]byte, confirmed func(int)) error {
	for i, body := range bodies {
		s.write("SEND", body, "destination:/queue/"+s.queue, fmt.Sprint("content-length:", len(body)), fmt.Sprint("receipt:", i))
	}
	for i := range bodies {
		if err := s.await(fmt.Sprint("RECEIPT ", i)); err != nil {
			return err
		}
		confirmed(i)
	}
	return nil
}

func (s *stompSpeaker) subscribe() (<-chan delivery, error) {
	s.write("SUBSCRIBE", nil, "id:0", "destination:/queue/"+s.queue, "ack:client-individual", fmt.Sprint("prefetch-count:", prefetch), "receipt:on")
	return s.messages, s.await("RECEIPT on")
}

// acknowledge asks for one receipt, which covers every earlier frame.
func (s *stompSpeaker) acknowledge(batch []delivery) error {
	for _, d := range batch[1:] {
		s.write("ACK", nil, "id:"+d.tag)
	}
	s.write("ACK", nil, "id:"+batch[0].tag, "receipt:all")
	return s.await("RECEIPT all")
}
