//go:build interop

package mainjob

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

const version = "1.2.3"

// run has no deadline but the test's, because a first build takes minutes.
func run(t *testing.T, env []string, dir string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	var log strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &log
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &log)
	}
	return strings.TrimSpace(string(out))
}

func expectStaticAndVersioned(t *testing.T, binary string) {
	t.Helper()
	file, err := elf.Open(binary)
	hubtest.Must(t, err)
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Error("the binary is linked dynamically")
	}
	if got := run(t, nil, "/", binary, "--version"); got != "sluice v"+version {
		t.Errorf("the binary says it is %q", got)
	}
}

// The module's URL leads to a repository of the working tree, and its dependencies
// come from this machine's module cache, so nothing is fetched from elsewhere.
func TestGoInstallFromGit(t *testing.T) {
	root, dir := hubtest.Root(t), t.TempDir()
	repository, settings := filepath.Join(dir, "sluice.git"), filepath.Join(dir, "gitconfig")
	hubtest.WriteFile(t, settings, "[user]\nname = Test\nemail = test@example.org\n"+
		"[url \"file://"+repository+"\"]\ninsteadOf = https://github.com/sluicemq/sluice\n")
	env := []string{"GIT_CONFIG_GLOBAL=" + settings, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file"}
	run(t, env, dir, "git", "init", "--bare", repository)
	for _, step := range []string{"add --all", "commit --message Release", "tag v" + version} {
		run(t, env, root, append([]string{"git", "--git-dir", repository, "--work-tree", root}, strings.Fields(step)...)...)
	}

	run(t, nil, root, "go", "mod", "download")
	env = append(env, "GOPRIVATE=github.com/sluicemq", "GONOPROXY=github.com/sluicemq", "GOSUMDB=off", "CGO_ENABLED=0",
		"GOPROXY=file://"+run(t, nil, root, "go", "env", "GOMODCACHE")+"/cache/download",
		"GOMODCACHE="+filepath.Join(dir, "modules"), "GOBIN="+dir)
	// With -trimpath, this build and the packages' share what they compile.
	run(t, env, dir, "go", "install", "-trimpath", "-modcacherw", "github.com/sluicemq/sluice/cmd/sluice@latest")

	expectStaticAndVersioned(t, filepath.Join(dir, "sluice"))
	runMainJob(t, filepath.Join(dir, "sluice"))
}

func TestPackages(t *testing.T) {
	root, dir := hubtest.Root(t), t.TempDir()
	name := "sluice_" + version + "_linux_" + runtime.GOARCH
	run(t, []string{"VERSION=v" + version}, dir, filepath.Join(root, "packaging", "build"), ".")
	deb := filepath.Join(dir, name+".deb")

	t.Run("the tarball", func(t *testing.T) {
		run(t, nil, dir, "tar", "-xzf", name+".tar.gz")
		tree := filepath.Join(dir, name)
		run(t, nil, tree, "ls", "LICENSE", "sluice.service", "sluice.schema.json", "completions/_sluice", "docs/install.md", "examples/README.md")
		run(t, nil, tree, "grep", "-x", "Go: LICENSE", "THIRD-PARTY-NOTICES")
		run(t, nil, tree, "grep", "-x", "AmbientCapabilities=CAP_LEASE", "sluice.service")
		run(t, nil, tree, "grep", "-x", "CapabilityBoundingSet=CAP_LEASE", "sluice.service")
		expectLinksResolve(t, tree)
		expectStaticAndVersioned(t, filepath.Join(tree, "sluice"))
		runMainJob(t, filepath.Join(tree, "sluice"))
	})
	t.Run("the .deb, unpacked", func(t *testing.T) {
		run(t, nil, dir, "dpkg-deb", "--extract", deb, "unpacked")
		binary := filepath.Join(dir, "unpacked", "usr", "bin", "sluice")
		expectLinksResolve(t, filepath.Join(dir, "unpacked", "usr", "share", "doc", "sluice"))
		expectStaticAndVersioned(t, binary)
		runMainJob(t, binary)
	})
	for _, kind := range []string{"deb", "tarball"} {
		t.Run("the manual's commands for the "+kind+", in a throw-away root", func(t *testing.T) {
			command := []string{"unshare", "--mount", "--net", "--pid", "--fork", "--kill-child", "bash", "testdata/throw-away-root", t.TempDir(), withManual(t, dir), "testdata/try-" + kind}
			if os.Geteuid() != 0 {
				command = slices.Insert(command, 0, "sudo")
			}
			if out := hubtest.Output(t, exec.Command(command[0], command[1:]...)); !strings.HasSuffix(out, "\ndone\n") {
				t.Errorf("the script stopped early:\n%s", out)
			}
		})
	}
	t.Run("the licences of other systems' dependencies", func(t *testing.T) {
		for _, system := range []string{"darwin", "windows"} {
			run(t, nil, root, "go", "run", "./packaging/notices", "-os", system)
		}
	})
}

// expectLinksResolve checks that a package has every file to which its manual links.
func expectLinksResolve(t *testing.T, manual string) {
	code, link := regexp.MustCompile("(?s)```.*?```|`[^`]+`"), regexp.MustCompile(`\]\(([^):#]+)[)#]`)
	for page := range strings.FieldsSeq(run(t, nil, manual, "find", ".", "-name", "*.md")) {
		text, err := os.ReadFile(filepath.Join(manual, page))
		hubtest.Must(t, err)
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(string(text), ""), -1) {
			if _, err := os.Stat(filepath.Join(manual, filepath.Dir(page), match[1])); err != nil {
				t.Errorf("%s links to %s, which the package lacks", page, match[1])
			}
		}
	}
}

// withManual returns a folder with the packages in dist/, and each piece of code of docs/install.md in manual/.
func withManual(t *testing.T, packages string) string {
	dir := t.TempDir()
	run(t, nil, dir, "sh", "-c", `mkdir dist && cp "$0"/*.deb "$0"/*.tar.gz dist`, packages)
	page := strings.ReplaceAll(hubtest.ReadFile(t, "docs", "install.md"), "_amd64", "_"+runtime.GOARCH)
	for i, code := range regexp.MustCompile("(?s)```\\w+\n(.*?)```|`([^`]+)`").FindAllStringSubmatch(page, -1) {
		hubtest.WriteFile(t, filepath.Join(dir, "manual", strconv.Itoa(i)), code[1]+code[2]+"\n")
	}
	return dir
}
