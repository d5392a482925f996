package step_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/step/exec"
)

func TestMain(m *testing.M) {
	if os.Getenv("STEP_PROGRAM") != "" {
		program()
		return
	}
	m.Run()
}

// program does what each message's body says, and by default hands the message back.
func program() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var request struct {
			Seq     int
			Message json.RawMessage
		}
		var m struct{ Body string }
		if json.Unmarshal(lines.Bytes(), &request) != nil || json.Unmarshal(request.Message, &m) != nil {
			os.Exit(1)
		}
		answer := func(rest string) { fmt.Printf(`{"seq": %d, %s}`+"\n", request.Seq, rest) }
		switch verb, rest, _ := strings.Cut(m.Body, " "); verb {
		case "say":
			answer(rest)
		case "count":
			answer(fmt.Sprintf(`"messages": [{"body": "%d"}]`, request.Seq))
		case "twice":
			answer(`"messages": []`)
			answer(`"messages": []`)
		case "last":
			answer(`"messages": []`)
			return
		case "chatter":
			fmt.Println("debugging")
		case "flood":
			fmt.Print(strings.Repeat("x", 4*maxSize))
		case "hang":
			time.Sleep(time.Hour)
		case "die":
			os.Exit(3)
		default:
			answer(`"messages": [` + string(request.Message) + `]`)
		}
	}
}

func openProgram(t *testing.T, processes int) subject {
	self, err := os.Executable()
	check(t, err)
	return open(t, exec.Kind, fmt.Sprintf("{command: ['%s'], env: {STEP_PROGRAM: yes}, processes: %d}", self, processes), nil)
}

func TestAProgramChangesSplitsDropsOrRejects(t *testing.T) {
	s := openProgram(t, 1)
	s.makes(text(`say "messages": [{"body": "a"}, {"body_base64": "/w=="}, {"body": ""}]`), "a", "\xff", "")
	s.sends(text(`say "messages": [{}, {"destination": "/topic/t"}]`), "/queue/in", "/topic/t")
	s.makes(text(`say "messages": []`))
	s.rejects(text(`say "reject": "no stock"`), "no stock")
	s.fails(text(`say "error": "no database"`), "no database")
	equal(t, s.run(text(`say "messages": [{"properties": {"b": 2}}]`, "a", "1"))[0].Properties, message.Properties{{Name: "b", Value: message.Int(2)}})
	s.makes(text("count"), "7")
}

func TestAProgramPutsAMessageOffAndStays(t *testing.T) {
	s := openProgram(t, 1)
	_, err := s.Run(t.Context(), text(`say "retry": "no database"`))
	equal(t, err, step.Retry("no database"))
	s.makes(text("count"), "2")
}

func TestWhatAProgramLeavesAloneKeepsItsType(t *testing.T) {
	m := text("\xff\x00\n")
	m.Properties = message.Properties{
		{Name: "z", Value: message.SizedInt(message.KindInt8, 1)}, {Name: "t", Value: message.Time(time.Unix(9, 0))},
		{Name: "b", Value: message.Bytes([]byte{0xff})}, {Name: "f", Value: message.Float(2)}, {Name: "a", Value: message.Text("1")},
	}
	equal(t, openProgram(t, 1).run(m.Clone()), []*message.Message{m})
}

func TestAProgramIsRestartedAfterAnyFailure(t *testing.T) {
	s := openProgram(t, 1)
	for _, mishap := range []func(){
		func() { s.fails(text("die"), "exit status 3") },
		func() { s.givesUp(text("hang")) },
		func() { s.fails(text("chatter"), `wrote "debugging"`) },
		func() { s.fails(text("flood"), "longer than") },
		func() { s.fails(text(`say "mesages": []`), "unknown field") },
		func() { s.fails(text(`say "messages": null`), "none of messages") },
		func() { s.makes(text("twice")); s.fails(text("next"), "has seq") },
		func() { s.makes(text("last")) },
	} {
		mishap()
		s.makes(text("count"), "1")
	}
}

func TestAMessageThatOutlastsAReloadIsStillServed(t *testing.T) {
	s := openProgram(t, 1)
	s.makes(text("count"), "1")
	check(t, s.Step.(io.Closer).Close())
	s.makes(text("count"), "1")
	s.makes(text("count"), "1")
}

func TestProcessesDoNotMixUpMessages(t *testing.T) {
	s := openProgram(t, 3)
	var senders sync.WaitGroup
	for i := range 200 {
		senders.Go(func() {
			if got, err := s.Run(t.Context(), text(strconv.Itoa(i))); err != nil || string(got[0].Body) != strconv.Itoa(i) {
				t.Errorf("message %d became %v, %v", i, got, err)
			}
		})
	}
	senders.Wait()
}

func TestACommandThatCannotRunIsAFault(t *testing.T) {
	self, err := os.Executable()
	check(t, err)
	wantFault(t, exec.Kind, "[no-such-program]", nil, "cannot run no-such-program")
	wantFault(t, exec.Kind, "python3 step.py", nil, "as a list")
	wantFault(t, exec.Kind, "['"+self+"', step.py]", nil, "cannot find the script")
}
