package main

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// repository is where the manual and the example configurations are.
var repository = os.DirFS("../..")

func glob(t *testing.T, patterns ...string) (names []string) {
	for _, pattern := range patterns {
		found, err := fs.Glob(repository, pattern)
		if err != nil || len(found) == 0 {
			t.Fatalf("nothing matches %s: %v", pattern, err)
		}
		names = append(names, found...)
	}
	return names
}

func read(t *testing.T, name string) string {
	text, err := fs.ReadFile(repository, name)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// A page is a Markdown file, parted into its prose and its fenced blocks.
type page struct {
	name, prose string
	blocks      []block
}

type block struct {
	language, text string
	line           int
}

func readPage(t *testing.T, name string) page {
	p := page{name: name}
	var open *block
	for i, line := range strings.SplitAfter(read(t, name), "\n") {
		switch language, fence := strings.CutPrefix(strings.TrimSpace(line), "```"); {
		case fence && open == nil:
			open = &block{language: language, line: i + 1}
		case fence:
			p.blocks, open = append(p.blocks, *open), nil
		case open != nil:
			open.text += line
		default:
			p.prose += line
		}
	}
	return p
}

func manual(t *testing.T) (pages []page) {
	for _, name := range glob(t, "README.md", "docs/*.md", "examples/README.md") {
		pages = append(pages, readPage(t, name))
	}
	return pages
}

var (
	codeSpan  = regexp.MustCompile("`([^`]+)`")
	link      = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInSlug = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func TestManualsLinksResolve(t *testing.T) {
	anchors := map[string]bool{}
	pages := manual(t)
	for _, p := range pages {
		for _, title := range heading.FindAllStringSubmatch(p.prose, -1) {
			anchors[p.name+"#"+strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")] = true
		}
	}
	for _, p := range pages {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, ""), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := p.name
			if file != "" {
				target = path.Join(path.Dir(p.name), file)
			}
			if _, err := fs.Stat(repository, target); err != nil || anchor != "" && !anchors[target+"#"+anchor] {
				t.Errorf("%s: the link to %s leads nowhere", p.name, match[1])
			}
		}
	}
}

var (
	// invocation matches up to the arguments: variables, a wrapper, and the program.
	invocation = regexp.MustCompile(`(?m)(?:^|\| |&& |\$\(|^# {3})(?:\w+=\S* |sudo (?:-u \w+ )?|docker compose exec \S+ )*(?:sluice|go run \./cmd/sluice) (.*)`)
	shellWord  = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"])+`)
	shellEnd   = regexp.MustCompile(`^([#|&;<>]|2>)`)
)

func TestManualsCommandsParse(t *testing.T) {
	checked := 0
	check := func(name, text string, whole bool) {
		for _, match := range invocation.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", " "), -1) {
			checked++
			if fault := faultOfCommand(match[1], whole); fault != "" {
				t.Errorf("%s: sluice %s: %s", name, match[1], fault)
			}
		}
	}
	for _, p := range manual(t) {
		for _, b := range p.blocks {
			if b.language == "sh" || b.language == "console" {
				check(p.name, strings.ReplaceAll(b.text, "$ sluice", "sluice"), true)
			}
		}
		for _, span := range codeSpan.FindAllStringSubmatch(p.prose, -1) {
			check(p.name, strings.ReplaceAll(span[1], "\n", " "), false)
		}
	}
	for _, name := range exampleFiles(t) {
		check(name, read(t, name), true)
	}
	if checked < 50 {
		t.Errorf("found only %d commands", checked)
	}
	for _, wrong := range []string{"serf", "serve --conf x", "serve now", "queue make x", "receive x --wait soon", "send"} {
		if faultOfCommand(wrong, true) == "" {
			t.Errorf("sluice %s passes", wrong)
		}
	}
}

var (
	ownFile = regexp.MustCompile(`(?m)(?:^| )(?:\./)?((?:cmd|configs|examples|integration|internal|packaging|protocols)/[\w./-]+)`)
	apiCall = regexp.MustCompile(`(?m)^curl (?:.*-X (\w+) )?.*/api/v1(/[\w/]+)(?:\?(\w+))?(.*\\$)?`)
)

func TestManualsOtherCommandsNameWhatExists(t *testing.T) {
	var routes []*regexp.Regexp
	for _, name := range routeNames(t) {
		routes = append(routes, regexp.MustCompile("^"+regexp.MustCompile(`{\w+}`).ReplaceAllString(name, `\w+`)+"$"))
	}
	files, calls := 0, 0
	for _, p := range manual(t) {
		for _, b := range p.blocks {
			if b.language != "sh" {
				continue
			}
			for _, match := range ownFile.FindAllStringSubmatch(b.text, -1) {
				files++
				// The inbox is made by the hub.
				if _, err := fs.Stat(repository, match[1]); err != nil && !strings.HasPrefix(match[1], "configs/inbox/") {
					t.Errorf("%s:%d: %v", p.name, b.line, err)
				}
			}
			for _, match := range apiCall.FindAllStringSubmatch(b.text, -1) {
				calls++
				method := "GET"
				if match[4] != "" { // a body follows on the next line
					method = "POST"
				}
				call := strings.TrimSpace(fmt.Sprintf("route %s %s %s", match[2], cmp.Or(match[1], method), match[3]))
				if !slices.ContainsFunc(routes, func(route *regexp.Regexp) bool { return route.MatchString(call) }) {
					t.Errorf("%s:%d: there is no %s", p.name, b.line, call)
				}
			}
		}
	}
	if files < 10 || calls < 3 {
		t.Errorf("found only %d files and %d calls", files, calls)
	}
}

// faultOfCommand lets a command that is not whole, as one in a sentence, lack its
// arguments and have placeholders for its flags' values.
func faultOfCommand(line string, whole bool) string {
	root := rootCommand() // a new one, since flags keep their values
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	root.InitDefaultVersionFlag()
	words := shellWord.FindAllString(line, -1)
	if end := slices.IndexFunc(words, shellEnd.MatchString); end >= 0 {
		words = words[:end]
	}
	for i, word := range words {
		words[i] = strings.Trim(word, `[]'")`)
	}
	cmd, args, err := root.Find(words)
	if err != nil {
		return err.Error()
	}
	cmd.InitDefaultHelpFlag()
	if cmd.HasSubCommands() && cmd.Use == cmd.Name() && len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		return "there is no subcommand " + args[0]
	}
	if whole {
		err = cmd.ParseFlags(args)
		if err == nil {
			err = cmd.ValidateArgs(cmd.Flags().Args())
		}
		if err != nil {
			return err.Error()
		}
	}
	for _, arg := range args {
		if name, _, _ := strings.Cut(arg, "="); strings.HasPrefix(name, "--") && len(name) > 2 && cmd.Flag(name[2:]) == nil {
			return "there is no flag " + name
		}
	}
	return ""
}
