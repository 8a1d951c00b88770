package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"ringside/internal/testcluster"
	"ringside/internal/testenv"
	"ringside/spec"
)

// shellBlocks lists those that come after a heading.
func shellBlocks(t *testing.T, page, heading string) (blocks []string) {
	t.Helper()
	_, section, _ := strings.Cut(source(t, page), heading+"\n")
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// shell runs a script in a folder that has the examples, with ringside on its PATH.
func shell(c *testcluster.Cluster, script string) string {
	c.T.Helper()
	cmd := exec.Command("bash", "-ec", "ln -sfn "+example("")+" examples\n"+script)
	cmd.Dir, cmd.Env = c.Home, append(slices.Clone(c.Env), "PATH="+filepath.Dir(c.Program)+":"+os.Getenv("PATH"))
	process := testcluster.StartProcess(c.T, cmd)
	if code := process.Wait(); code != 0 {
		c.T.Fatalf("exited with %d", code)
	}
	return process.Stdout.String()
}

func TestTheCurlWalkThroughWorks(t *testing.T) {
	t.Parallel()
	testenv.NeedTool(t, "curl")
	c := testcluster.Start(t, testcluster.Options{})
	wantText(t, shell(c, shellBlocks(t, "docs/api.md", "## With curl")[0]+"test -s model.safetensors"), `"state":"succeeded"`, `"name":"loss"`)
}

func TestTheGoClientsExampleWorks(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{})
	build := exec.Command("go", "build", "-o", c.Home, example("goclient"))
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	wantText(t, shell(c, "./goclient"), "step 20: loss", "run 1 succeeded")
}

func TestTheCondaExampleRunsItsScriptInTheEnvironment(t *testing.T) {
	t.Parallel()
	prefix := testenv.NeedDir(t, "RINGSIDE_TEST_PYTHON", "a conda environment with PyTorch")
	if testing.Short() {
		t.Skip("PyTorch is too slow for -short")
	}
	c := testcluster.Start(t, testcluster.Options{WorkerEnv: []string{"GLOO_SOCKET_IFNAME=lo"}})
	c.MustRun("submit", example("conda.yaml"), "--set", "wrapper=["+testenv.NeedTool(t, "micromamba")+", run, -p, "+prefix+"]")
	if loss := c.Series(spec.Run{ID: "1"}, spec.SeriesLoss); len(loss) != 200 {
		t.Errorf("it reported %d steps", len(loss))
	}
}

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	t.Parallel()
	root := os.DirFS(testenv.Root())
	pages, _ := fs.Glob(root, "docs/*.md")
	if len(pages) < 18 {
		t.Errorf("found %d pages, want at least 18", len(pages))
	}
	links := 0
	for _, page := range append(pages, "README.md", "CONTRIBUTING.md") {
		if strings.HasPrefix(page, "docs/") {
			wantText(t, source(t, "README.md"), "("+page+")")
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(source(t, page), -1) {
			links++
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			heading := regexp.MustCompile(`(?im)^#+ ` + strings.ReplaceAll(link[2], "-", `\W+`) + `$`)
			text, _ := fs.ReadFile(root, target) // a folder has none
			if _, err := fs.Stat(root, target); err != nil || link[2] != "" && !heading.Match(text) {
				t.Errorf("%s has the dead link %s", page, link[0])
			}
		}
	}
	if links < len(pages) {
		t.Errorf("found %d links, want at least the README's to each of %d pages", links, len(pages))
	}
}
