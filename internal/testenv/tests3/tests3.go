// Package tests3 runs a real S3 server, SeaweedFS, on loopback.
package tests3

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"ringside/internal/testenv"
)

// The only credentials that the server accepts.
const (
	AccessKey = "the-access-key-of-a-test"
	SecretKey = "the-secret-key-of-a-test"
)

const bucket = "ringside"

// portFlags has every port that the server listens on. The first is S3's.
var portFlags = []string{
	"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc",
}

// Server is an S3 server with one bucket, which a test may kill and start again.
type Server struct {
	program   string
	dir       string
	firstPort int
	client    *minio.Client
	process   *exec.Cmd
}

// Start returns once the server stores objects. It is stopped when the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{program: testenv.NeedTool(t, "weed"), dir: t.TempDir(), firstPort: reservePorts(t)}
	client, err := minio.New(s.address(), &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Region: "us-east-1", MaxRetries: 1})
	if err != nil {
		t.Fatal(err)
	}
	s.client = client
	t.Cleanup(func() {
		s.Kill()
		if t.Failed() {
			log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
			t.Logf("the S3 server wrote:\n%s", log[max(len(log)-4000, 0):])
		}
	})
	s.Restart(t)
	return s
}

// reservePorts finds a block of ports below those of attempts and those that the kernel hands out, so that they
// stay free while the server is down. It keeps other tests off the block by listening on the port before it.
func reservePorts(t testing.TB) (first int) {
	t.Helper()
	listen := func(port int) (net.Listener, error) { return net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)) }
	testenv.Eventually(t, "a block of ports is free", func() bool {
		first = 12001 + 10*rand.IntN(700)
		reservation, err := listen(first - 1)
		if err != nil {
			return false
		}
		t.Cleanup(func() { reservation.Close() })
		for i := range portFlags {
			probe, err := listen(first + i)
			if err != nil {
				return false
			}
			probe.Close()
		}
		return true
	})
	return first
}

func (s *Server) address() string { return fmt.Sprint("127.0.0.1:", s.firstPort) }

// Endpoint is the value for AWS_ENDPOINT_URL.
func (s *Server) Endpoint() string { return "http://" + s.address() }

// URL names a prefix in the bucket, with the server's endpoint.
func (s *Server) URL(prefix string) string {
	return fmt.Sprintf("s3://%s/%s?endpoint=%s&region=us-east-1", bucket, prefix, s.Endpoint())
}

// Env has the variables that give a process the credentials.
func Env() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_SESSION_TOKEN="}
}

// Restart starts the server on its data and ports, and returns once it stores objects.
// That takes 15 s of idle time, in which SeaweedFS waits for volume servers that it might have.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	args := []string{
		"-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=0",
		"-filer", "-filer.localSocket=filer.sock", "-s3", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0",
	}
	for i, flag := range portFlags {
		args = append(args, fmt.Sprintf("-%s=%d", flag, s.firstPort+i))
	}
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	process := exec.Command(s.program, args...)
	process.Dir = s.dir
	process.Env = append(Env(), "HOME="+s.dir, "TMPDIR="+s.dir)
	process.Stdout = log
	process.Stderr = log
	process.SysProcAttr = testenv.DieWithUs(syscall.SIGKILL)
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	s.process = process
	testenv.Eventually(t, "the S3 server stores objects", func() bool { return s.probe() == nil })
}

func (s *Server) probe() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	made, err := s.client.BucketExists(ctx, bucket)
	if err != nil {
		return err
	}
	if !made {
		if err := s.client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{}); err != nil {
			return err
		}
	}
	_, err = s.client.PutObject(ctx, bucket, "probe", strings.NewReader("probe"), 5, minio.PutObjectOptions{})
	return err
}

// Kill returns once SIGKILL has ended the server.
func (s *Server) Kill() {
	if s.process == nil {
		return
	}
	_ = s.process.Process.Kill()
	_ = s.process.Wait()
	s.process = nil
	// It leaves a socket in /tmp for each gRPC port, whatever TMPDIR says.
	for i, flag := range portFlags {
		if part, isGRPC := strings.CutSuffix(flag, ".port.grpc"); isGRPC {
			_ = os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", part, s.firstPort+i))
		}
	}
}

// Keys lists the objects under a prefix.
func (s *Server) Keys(t testing.TB, prefix string) []string {
	t.Helper()
	var keys []string
	for object := range s.client.ListObjectsIter(t.Context(), bucket, minio.ListObjectsOptions{Prefix: prefix + "/", Recursive: true}) {
		if object.Err != nil {
			t.Fatal(object.Err)
		}
		keys = append(keys, strings.TrimPrefix(object.Key, prefix+"/"))
	}
	return keys
}
