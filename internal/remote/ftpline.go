package remote

import (
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A listLine is what one line of an FTP listing says.
type listLine struct {
	name string
	kind lineKind
	size int64 // negative if the line has none
	time time.Time
}

type lineKind int

const (
	fileLine lineKind = iota
	folderLine
	linkLine
	otherLine // a device, a pipe, or the listed folder itself or its parent
)

// ftpTime is the form of MDTM's and MLSD's times. Parsing it also takes a fraction of a second.
const ftpTime = "20060102150405"

var (
	// A value may hold spaces, as the name of a Windows group does.
	factsLine = regexp.MustCompile(`^((?:[^=; ]+=[^;]*;)+|(?:[^=; ]+=[^; ]*;)+[^=; ]+=[^; ]*) (.+)$`)
	// Servers differ in the columns between the mode and the size.
	unixLine = regexp.MustCompile(`^([-dlbcps])\S{9,10} .*?\b(\d+) +([A-Za-z]{3} +\d\d?) +(\d\d?:\d\d|\d{4}) (.+)$`)
	dosLine  = regexp.MustCompile(`^ *(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4}) +(\d\d?):(\d\d)(?::\d\d)? *([AaPp][Mm])? +(<[A-Za-z]+>|\d[\d,.]*) +(.+)$`)
)

// parseListLine reads a line in the form of MLSD (RFC 3659), of ls -l or of DOS's dir.
func parseListLine(text string, now time.Time) (line listLine, ok bool) {
	if match := factsLine.FindStringSubmatch(text); match != nil {
		line, ok = parseFacts(match[1], match[2])
	} else if match := unixLine.FindStringSubmatch(text); match != nil {
		line, ok = parseUnix(match, now)
	} else if match := dosLine.FindStringSubmatch(text); match != nil {
		line, ok = parseDOS(match)
	}
	line.name = path.Base(line.name) // some servers give the whole path
	return line, ok
}

func parseFacts(facts, name string) (line listLine, ok bool) {
	line = listLine{name: name, size: -1}
	for fact := range strings.SplitSeq(strings.ToLower(facts), ";") {
		var err error
		switch key, value, _ := strings.Cut(fact, "="); {
		case key == "size":
			line.size, err = strconv.ParseInt(value, 10, 64)
		case key == "modify":
			line.time, err = time.Parse(ftpTime, value)
		case key != "type", value == "file":
		case value == "dir":
			line.kind = folderLine
		case strings.HasPrefix(value, "os.unix=slink"), strings.HasPrefix(value, "os.unix=symlink"):
			line.kind = linkLine
		case value == "cdir", value == "pdir", strings.HasPrefix(value, "os.unix="):
			line.kind = otherLine
		}
		if err != nil {
			return line, false
		}
	}
	return line, true
}

func parseUnix(match []string, now time.Time) (line listLine, ok bool) {
	mode, size, day, clockOrYear := match[1], match[2], match[3], match[4]
	line.name = match[5]
	switch mode {
	case "-":
	case "d":
		line.kind = folderLine
	case "l":
		line.kind = linkLine
		line.name, _, _ = strings.Cut(line.name, " -> ")
	default:
		line.kind = otherLine
	}
	var err error
	if strings.Contains(clockOrYear, ":") {
		// A recent time has no year.
		line.time, err = time.Parse("2006 Jan 2 15:04", strconv.Itoa(now.Year())+" "+day+" "+clockOrYear)
		if !line.time.Before(now.AddDate(0, 6, 0)) {
			line.time = line.time.AddDate(-1, 0, 0)
		}
	} else {
		line.time, err = time.Parse("Jan 2 2006", day+" "+clockOrYear)
	}
	if err == nil {
		line.size, err = strconv.ParseInt(size, 10, 64)
	}
	return line, err == nil
}

func parseDOS(match []string) (line listLine, ok bool) {
	month, day, year := number(match[1]), number(match[2]), number(match[3])
	switch {
	case len(match[1]) == 4:
		year, month, day = month, day, year
	case month > 12:
		month, day = day, month
	}
	if year < 69 {
		year += 2000
	} else if year < 100 {
		year += 1900
	}
	hour := number(match[4])
	switch strings.ToUpper(match[6]) {
	case "AM":
		hour %= 12
	case "PM":
		hour = hour%12 + 12
	}
	line = listLine{name: match[8], time: time.Date(year, time.Month(month), day, hour, number(match[5]), 0, 0, time.UTC)}
	switch size := strings.ToUpper(match[7]); {
	case size == "<DIR>":
		line.kind = folderLine
	case size[0] == '<':
		line.kind = linkLine
	default:
		var err error
		line.size, err = strconv.ParseInt(thousands.Replace(size), 10, 64)
		return line, err == nil
	}
	return line, true
}

var thousands = strings.NewReplacer(",", "", ".", "")
