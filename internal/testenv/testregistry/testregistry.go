// Package testregistry runs a real image registry, docker-registry, on loopback, and pushes small images to it.
package testregistry

import (
	"archive/tar"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/bcrypt"

	"ringside/internal/testenv"
)

// The only login that a private registry accepts.
const (
	User     = "puller"
	Password = "the-password-of-a-test"
)

// Registry is stopped when its test ends.
type Registry struct {
	// Host is its address, with the port.
	Host    string
	dir     string
	process *exec.Cmd
}

// Start starts a registry that anyone may use.
func Start(t testing.TB) *Registry {
	t.Helper()
	return start(t, "")
}

// StartPrivate starts a registry that wants [User] and [Password].
func StartPrivate(t testing.TB) *Registry {
	t.Helper()
	hash, err := bcrypt.GenerateFromPassword([]byte(Password), bcrypt.MinCost)
	check(t, err)
	logins := filepath.Join(t.TempDir(), "htpasswd")
	check(t, os.WriteFile(logins, fmt.Appendf(nil, "%s:%s\n", User, hash), 0o600))
	return start(t, fmt.Sprintf("auth: {htpasswd: {realm: test, path: %q}}\n", logins))
}

var listening = regexp.MustCompile(`listening on (127\.0\.0\.1:\d+)`)

func start(t testing.TB, settings string) *Registry {
	t.Helper()
	r := &Registry{dir: t.TempDir()}
	config := filepath.Join(r.dir, "config.yml")
	settings += fmt.Sprintf("version: 0.1\nhttp: {addr: '127.0.0.1:0'}\nstorage: {filesystem: {rootdirectory: %q}}\n", r.dir)
	check(t, os.WriteFile(config, []byte(settings), 0o600))
	log, err := os.Create(filepath.Join(r.dir, "log"))
	check(t, err)
	defer log.Close()
	r.process = exec.Command(tool(t, "docker-registry"), "serve", config)
	r.process.Env = []string{"OTEL_TRACES_EXPORTER=none"}
	r.process.Stdout = log
	r.process.Stderr = log
	r.process.SysProcAttr = testenv.DieWithUs(syscall.SIGKILL)
	check(t, r.process.Start())
	t.Cleanup(r.Stop)
	testenv.Eventually(t, "the registry listens", func() bool { return listening.MatchString(r.Log()) })
	r.Host = listening.FindStringSubmatch(r.Log())[1]
	return r
}

// Stop ends the registry, if it is running.
func (r *Registry) Stop() {
	_ = r.process.Process.Kill()
	_ = r.process.Wait()
}

// Log is what the registry has printed, with a line for each request.
func (r *Registry) Log() string {
	log, _ := os.ReadFile(filepath.Join(r.dir, "log"))
	return string(log)
}

// Image is BusyBox, and what is given here.
type Image struct {
	// Env has entries such as A=b. PATH is /bin unless it is among them.
	Env []string
	// Files has the content of executable files, by their absolute paths.
	Files map[string]string
	// Architecture is this machine's by default.
	Architecture string
}

// Push stores an image under a name such as team/app:v1, and returns its digest. Several images make an index.
func (r *Registry) Push(t testing.TB, pathAndTag string, images ...Image) string {
	t.Helper()
	reference, err := name.ParseReference(r.Host + "/" + pathAndTag)
	check(t, err)
	login := remote.WithAuth(&authn.Basic{Username: User, Password: Password})
	var index v1.ImageIndex = empty.Index
	for _, image := range images {
		platform := &v1.Platform{OS: "linux", Architecture: cmp.Or(image.Architecture, runtime.GOARCH)}
		built := image.build(t, platform)
		if len(images) == 1 {
			check(t, remote.Write(reference, built, login))
			return digestOf(t, built)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: built, Descriptor: v1.Descriptor{Platform: platform}})
	}
	check(t, remote.WriteIndex(reference, index, login))
	return digestOf(t, index)
}

func digestOf(t testing.TB, of interface{ Digest() (v1.Hash, error) }) string {
	digest, err := of.Digest()
	check(t, err)
	return digest.String()
}

func (i Image) build(t testing.TB, platform *v1.Platform) v1.Image {
	config := v1.Config{Env: i.Env}
	if !slices.ContainsFunc(i.Env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") }) {
		config.Env = append([]string{"PATH=/bin"}, i.Env...)
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: platform.OS, Architecture: platform.Architecture, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	check(t, err)

	busybox := tool(t, "busybox")
	program, err := os.ReadFile(busybox)
	check(t, err)
	applets, err := exec.Command(busybox, "--list").Output()
	check(t, err)
	links := slices.DeleteFunc(strings.Fields(string(applets)), func(applet string) bool { return applet == "busybox" })
	image, err = mutate.AppendLayers(image, layer(t, map[string]string{"/bin/busybox": string(program)}, links), layer(t, i.Files, nil))
	check(t, err)
	return image
}

// layer holds files, and for each applet a link to BusyBox.
func layer(t testing.TB, files map[string]string, applets []string) v1.Layer {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, file := range slices.Sorted(maps.Keys(files)) {
		check(t, archive.WriteHeader(&tar.Header{Name: file[1:], Mode: 0o755, Size: int64(len(files[file]))}))
		_, err := io.WriteString(archive, files[file])
		check(t, err)
	}
	for _, applet := range applets {
		check(t, archive.WriteHeader(&tar.Header{Name: path.Join("bin", applet), Typeflag: tar.TypeSymlink, Linkname: "busybox"}))
	}
	check(t, archive.Close())
	made, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil }, tarball.WithCompressedCaching)
	check(t, err)
	return made
}

// ApptainerDir is the prefix in which Apptainer is installed. It is kept off PATH, so that other tests' workers start without trying it.
func ApptainerDir(t testing.TB) string {
	t.Helper()
	return testenv.NeedDir(t, "RINGSIDE_TEST_APPTAINER", "Apptainer")
}

// WorkerEnv is what a worker needs to find Apptainer.
func WorkerEnv(t testing.TB) []string {
	t.Helper()
	return []string{"PATH=" + os.Getenv("PATH") + ":" + filepath.Join(ApptainerDir(t), "bin")}
}

// PythonMounts are the mounts with which the tests' Python runs in an image: its own folder, and this machine's C library.
func PythonMounts(t testing.TB) []string {
	t.Helper()
	mounts := []string{testenv.NeedDir(t, "RINGSIDE_TEST_PYTHON", "Python") + ":ro"}
	for _, dir := range []string{"/lib", "/lib64", "/usr/lib"} {
		if _, err := os.Stat(dir); err == nil {
			mounts = append(mounts, dir+":ro")
		}
	}
	return mounts
}

func tool(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(testenv.NeedDir(t, "RINGSIDE_TEST_REGISTRY", "docker-registry and a static BusyBox"), name)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
