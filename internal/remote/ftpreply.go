package remote

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"net/textproto"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// readReply reads a reply of one or more lines. Unlike net/textproto, it takes a
// code with no text, and empty lines between replies.
func readReply(r *bufio.Reader) (*textproto.Error, error) {
	var code string
	var lines []string
	for {
		line, err := r.ReadString('\n')
		if err != nil {
			return nil, err
		}
		line = strings.TrimRight(line, "\r\n")
		if code == "" {
			if line == "" {
				continue
			}
			if !replyStart.MatchString(line) {
				return nil, fmt.Errorf("%.40q is no FTP reply", line)
			}
			code = line[:3]
		}
		if line == code || strings.HasPrefix(line, code+" ") {
			number, _ := strconv.Atoi(code)
			lines = append(lines, line[min(len(line), 4):])
			return &textproto.Error{Code: number, Msg: strings.Join(lines, "\n")}, nil
		}
		lines = append(lines, strings.TrimPrefix(line, code+"-"))
	}
}

var replyStart = regexp.MustCompile(`^[1-6]\d\d($|[ -])`)

// replyCode returns the FTP reply that caused err, or 0.
func replyCode(err error) int {
	if reply, ok := errors.AsType[*textproto.Error](err); ok {
		return reply.Code
	}
	return 0
}

// FTP has the one code 550 for a missing file, a lack of rights, a lock and a full
// disk. These are the words by which servers tell them apart.
var (
	saysMissing   = regexp.MustCompile(`(?i)no such|not found|\bno (\w+ ){1,2}found|no files|(not|n't) (exist|find)|is empty|empty (dir|folder)`)
	saysForbidden = regexp.MustCompile(`(?i)permission|denied|not (allowed|permitted|authori[sz]ed)|forbidden|privilege`)
	saysTemporary = regexp.MustCompile(`(?i)quota|disk (is )?full|no space|(enough|insufficient) (\w+ )?space|\bbusy|\blocked|in use|being used|try again`)
	saysFailed    = regexp.MustCompile(`(?i)fail|error|cannot|can't|could|unable`)
	saysExists    = regexp.MustCompile(`(?i)\bexists|already exist`)
	saysBadName   = regexp.MustCompile(`(?i)(invalid|illegal|bad|prohibited) (\w+ )?(name|filename|path|char|arg)|(syntax|parameter) is incorrect|name too long`)
)

// ftpRefusal makes a *Refusal of a negative reply, unless that is about the
// connection or the login.
func ftpRefusal(reply *textproto.Error, verb, argument string) error {
	switch code := reply.Code; {
	case code < 400, code/10 == 42, code/10 == 52, code/10 == 53:
		return reply
	}
	words := withoutName(reply.Msg, argument)
	refusal := &Refusal{Err: reply, Temporary: reply.Code < 500 || reply.Code == 552 || saysTemporary.MatchString(words)}
	switch missing, denied := saysMissing.MatchString(words), saysForbidden.MatchString(words); {
	case missing && (denied || saysTemporary.MatchString(words)): // the server does not tell which
	case reply.Code == 500 && !missing, reply.Code == 502, reply.Code == 504:
		refusal.Cause = errors.ErrUnsupported
	case missing:
		refusal.Cause = fs.ErrNotExist
	case saysExists.MatchString(words):
		refusal.Cause = fs.ErrExist
	case saysBadName.MatchString(words):
		refusal.Cause = fs.ErrInvalid
	case denied && (reply.Code != 553 || !strings.Contains(strings.ToLower(words), "name")):
		refusal.Cause = fs.ErrPermission
	case verb == "MKD" && (reply.Code == 553 || reply.Code == 501) && !refusal.Temporary:
		refusal.Cause = fs.ErrInvalid
	}
	return refusal
}

// givesNoReason reports whether err is a 450 or a 550 that says no more than its code does.
func givesNoReason(err error) bool {
	reply, ok := errors.AsType[*textproto.Error](err)
	if !ok || reply.Code != 450 && reply.Code != 550 {
		return false
	}
	// RFC 959 gives "file busy" and "no access" as examples, and some servers send its text whole.
	words, _, _ := strings.Cut(reply.Msg, "(e.g.")
	return !saysForbidden.MatchString(words) && !saysTemporary.MatchString(words) && !saysFailed.MatchString(words)
}

// withoutName keeps a name that the server repeats, such as quota.txt, from being taken for its words.
func withoutName(text, name string) string {
	if len(name) > 1 && strings.Contains(text, name) {
		return strings.ReplaceAll(text, name, "")
	}
	// A shorter one is none of those words, and may be a part of one.
	if base := path.Base(name); len(base) >= len("busy") {
		return strings.Replace(text, base, "", 1)
	}
	return text
}

// parseFeatures reads the reply to FEAT, in which each feature's line is indented.
func parseFeatures(text string) map[string]bool {
	features := map[string]bool{}
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); line[0] == ' ' && len(fields) > 0 {
			features[fields[0]] = true
		}
	}
	return features
}

var quotedPath = regexp.MustCompile(`"((?:[^"]|"")*)"`)

func parsePWD(text string) (string, error) {
	if match := quotedPath.FindStringSubmatch(text); match != nil {
		return strings.ReplaceAll(match[1], `""`, `"`), nil
	}
	if dir := firstWord(text); path.IsAbs(dir) {
		return dir, nil
	}
	return "", fmt.Errorf("%.100q names no folder", text)
}

var (
	extendedPort = regexp.MustCompile(`\|(\d{1,5})\|`)
	passivePort  = regexp.MustCompile(`(?:\d+, *){4}(\d{1,3}), *(\d{1,3})`)
)

// parsePassivePort takes either form of reply, since some servers answer EPSV as they do PASV.
func parsePassivePort(text string) (int, error) {
	port := 0
	if match := passivePort.FindStringSubmatch(text); match != nil {
		port = number(match[1])<<8 + number(match[2])
	} else if matches := extendedPort.FindAllStringSubmatch(text, -1); matches != nil {
		port = number(matches[len(matches)-1][1])
	}
	if port < 1 || port > 65535 {
		return 0, fmt.Errorf("%.100q names no port", text)
	}
	return port, nil
}

// number parses the few digits that an expression has matched, which cannot fail.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func firstWord(text string) string {
	word, _, _ := strings.Cut(strings.TrimSpace(text), " ")
	return word
}
