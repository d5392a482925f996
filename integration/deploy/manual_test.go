//go:build interop

package deploy

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/integration/hubtest"
)

// These tests hold the commands for Docker, which are not run, to the files that they use.
// A flag that they do not know fails them, so that it gets a check too.

// commands returns the arguments of each use of a program in the manual and in the files' comments.
func commands(t *testing.T, program string) (all [][]string) {
	text := strings.Join(hubtest.Blocks(t, "install.md", "sh"), "") + hubtest.ReadFile(t, "Dockerfile") + hubtest.ReadFile(t, "docker-compose.yml")
	for _, match := range regexp.MustCompile(`(?m)^(?:# +)?`+program+` (.*)`).FindAllStringSubmatch(text, -1) {
		all = append(all, strings.Fields(match[1]))
	}
	if len(all) == 0 {
		t.Fatalf("no command starts with %s", program)
	}
	return all
}

// stopTimeout is how long a hub may take to stop, by default.
func stopTimeout(t *testing.T) time.Duration {
	timeout, err := time.ParseDuration(regexp.MustCompile("`stop_timeout` \\| duration \\| `(\\w+)`").FindStringSubmatch(hubtest.ReadFile(t, "docs", "settings.md"))[1])
	hubtest.Must(t, err)
	return timeout
}

func TestManualsDockerCommandsFitTheDockerfile(t *testing.T) {
	for _, words := range commands(t, "docker") {
		if !slices.Contains([]string{"build", "run", "compose"}, words[0]) {
			t.Errorf("docker %s has no check", words[0])
		}
	}
	var images []string
	for _, words := range commands(t, "docker build") {
		flags := pflag.NewFlagSet("build", pflag.ContinueOnError)
		tag, arguments := flags.StringP("tag", "t", "", ""), flags.StringToString("build-arg", nil, "")
		hubtest.Must(t, flags.Parse(words))
		images = append(images, *tag)
		if !slices.Equal(flags.Args(), []string{"."}) {
			t.Errorf("%s: the Dockerfile is in the top folder", words)
		}
		for name := range *arguments {
			hubtest.Contains(t, hubtest.ReadFile(t, "Dockerfile"), "\nARG "+name+"=", "$"+name)
		}
	}
	for _, words := range commands(t, "docker run") {
		flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
		flags.SetInterspersed(false)
		flags.BoolP("detach", "d", false, "")
		patience, env := flags.Int("stop-timeout", 10, ""), flags.StringToStringP("env", "e", nil, "")
		volume, ports := flags.StringP("volume", "v", "", ""), flags.StringArrayP("publish", "p", nil, "")
		hubtest.Must(t, flags.Parse(words))
		if flags.NArg() != 1 || !slices.Contains(images, flags.Arg(0)) {
			t.Errorf("%s: the images that are built are %s", words, images)
		}
		if len(*env) != 2 || (*env)["SLUICE_USER"] == "" || (*env)["SLUICE_PASSWORD"] == "" {
			t.Errorf("%s: the image is tested with a login and nothing else", words)
		}
		if !strings.HasSuffix(*volume, ":"+instruction(t, "VOLUME")) {
			t.Errorf("%s: the data is in no named volume", words)
		}
		if time.Duration(*patience)*time.Second <= stopTimeout(t) {
			t.Errorf("%s: Docker would kill a hub that is still stopping", words)
		}
		expectExposed(t, *ports)
	}
}

func expectExposed(t *testing.T, ports []string) {
	t.Helper()
	for _, port := range ports {
		if !slices.Contains(strings.Fields(instruction(t, "EXPOSE")), strings.TrimSuffix(port[strings.LastIndex(port, ":")+1:], "/tcp")) {
			t.Errorf("%s leads to no port of the image", port)
		}
	}
}

func TestManualsComposeCommandsFitTheFile(t *testing.T) {
	all := services(t)
	for _, words := range commands(t, "docker compose") {
		flags := pflag.NewFlagSet("compose", pflag.ContinueOnError)
		flags.SetInterspersed(false)
		profile := flags.String("profile", "", "")
		hubtest.Must(t, flags.Parse(words))
		switch args := flags.Args(); args[0] {
		case "up":
			up := pflag.NewFlagSet("up", pflag.ContinueOnError)
			up.Bool("build", false, "")
			up.BoolP("detach", "d", false, "")
			hubtest.Must(t, up.Parse(args[1:]))
			var members []string
			for name, s := range all {
				if slices.Contains(s.Profiles, *profile) {
					members = append(members, name)
				}
			}
			slices.Sort(members)
			if !slices.Equal(up.Args(), members) || *profile != "" && members == nil {
				t.Errorf("%s: the profile has %s", words, members)
			}
		case "exec":
			if s := all[args[1]]; s.Build.Context == "" || s.Profiles != nil || args[2] != command(t, "ENTRYPOINT")[0] {
				t.Errorf("%s: no such service is up, or it lacks that program", words)
			}
		default:
			t.Errorf("docker compose %s has no check", args[0])
		}
	}
	for _, words := range commands(t, "curl") {
		target, err := url.Parse(words[len(words)-1])
		hubtest.Must(t, err)
		ftp := all["ftp"]
		if !slices.Contains(ftp.Ports, target.Host+":21/tcp") || strings.Replace(target.User.String(), ":", "|", 1) != ftp.Environment["USERS"] {
			t.Errorf("%s does not reach %+v", words, ftp)
		}
	}
}

func TestManualsTableOfServicesFitsTheFile(t *testing.T) {
	page := hubtest.ReadFile(t, "docs", "install.md")
	for name, s := range services(t) {
		row := regexp.MustCompile("(?m)^\\| [^|]*`" + name + "`[^|]*\\|([^|]*)\\|([^|]*)\\|").FindStringSubmatch(page)
		if row == nil {
			t.Fatalf("the table lacks %s", name)
		}
		for _, port := range s.Ports {
			host, rest, _ := strings.Cut(port, ":")
			published, inner, _ := strings.Cut(strings.TrimSuffix(rest, "/tcp"), ":")
			if host != "127.0.0.1" {
				t.Errorf("%s publishes %s beyond loopback", name, port)
			}
			if name == "ftp" && inner != "21" {
				continue // for passive transfers
			}
			label := map[string]string{"5672": "AMQP ", "61613": "STOMP ", "8989": "console ", "15672": "management "}[inner]
			listed := regexp.MustCompile(label + `(\d{4,})(?: to (\d+))?`).FindStringSubmatch(row[1])
			if listed == nil || published != listed[1] && (len(published) != len(listed[1]) || published < listed[1] || published > listed[2]) {
				t.Errorf("%s publishes %s, and the table says%s", name, port, row[1])
			}
		}
		env := s.Environment
		user, password, _ := strings.Cut(env["USERS"], "|")
		login := fmt.Sprintf("`%s`/`%s`", user+env["SLUICE_USER"]+env["RABBITMQ_DEFAULT_USER"], password+env["SLUICE_PASSWORD"]+env["RABBITMQ_DEFAULT_PASS"])
		if row[2] == " as `hub` " {
			row[2] = regexp.MustCompile("(?m)^\\| `hub` .*").FindString(page)
		}
		if login != "``/``" && !strings.Contains(row[2], login) {
			t.Errorf("%s has the login %s, and the table says%s", name, login, row[2])
		}
		if s.Build.Context != "" {
			expectExposed(t, s.Ports)
			if s.StopGracePeriod <= stopTimeout(t) || !slices.Contains(s.Volumes, name+":"+instruction(t, "VOLUME")+":rw") {
				t.Errorf("%s is killed while it stops, or has no volume of its own: %+v", name, s)
			}
		}
	}
}

func TestKubernetesIsGivenTheSecretsThatItReads(t *testing.T) {
	text := hubtest.ReadFile(t, "configs", "kubernetes.yaml")
	references := regexp.MustCompile(`secretKeyRef: (\{.*?\})`).FindAllStringSubmatch(text, -1)
	if len(references) == 0 {
		t.Fatal("the file reads no secret")
	}
	for _, match := range references {
		var secret struct{ Name, Key string }
		hubtest.Must(t, yaml.Unmarshal([]byte(match[1]), &secret))
		hubtest.Contains(t, text, "kubectl create secret generic "+secret.Name+" ", "--from-literal="+secret.Key+"=")
	}
}
