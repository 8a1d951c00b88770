package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"

	"ringside/server"
	"ringside/spec"
	"ringside/store"
	"ringside/wire/channel"
)

// localServer is a server with its data folder locked and its port open.
type localServer struct {
	*server.Server
	config   server.Config
	dir, url string
	listener net.Listener
	tls      *tls.Config // nil for plain HTTP
	closers  []func() error
}

func openServer(ctx context.Context, o serverOptions, log *slog.Logger) (_ *localServer, err error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	if o.NodeTimeout <= 0 {
		return nil, usageErrorf("--node-timeout must be more than 0")
	}
	objects, err := o.objectsConfig(log)
	if err != nil {
		return nil, err
	}
	s := &localServer{config: o.Config}
	s.config.Log = log
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if err := s.lock(cmp.Or(o.data, defaultDataDir())); err != nil {
		return nil, err
	}
	if err := s.listen(o); err != nil {
		return nil, err
	}
	if o.SharedDir != "" {
		if err := os.Mkdir(o.SharedDir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			log.Info("cannot make --shared-dir on this machine; it has to exist on the nodes", "error", err)
		}
	}
	hostname, _ := os.Hostname() // Without a host name, the folder alone is the id.
	s.config.ID = hostname + ":" + s.dir
	s.config.DataDir = s.dir
	s.config.Contact = func(reachedAt string) (string, string) { return s.contact(o.advertise, reachedAt) }
	secrets := map[string]*string{adminTokenFile: &s.config.AdminToken, workerTokenFile: &s.config.WorkerToken, secretsKeyFile: &s.config.SecretsKey}
	if o.Webhook.URL != "" {
		secrets[webhookSecretFile] = &s.config.Webhook.Secret
	}
	for file, secret := range secrets {
		token, err := ownToken(s.dir, file)
		if err != nil {
			return nil, err
		}
		*secret = token
	}
	db, err := s.openStore(ctx, o)
	if err != nil {
		return nil, err
	}
	if err := db.UseObjects(ctx, objects); err != nil {
		return nil, err
	}
	s.Server, err = server.New(ctx, db, s.config)
	if err != nil {
		return nil, err
	}
	return s, os.WriteFile(filepath.Join(s.dir, addressFile), []byte(s.url+"\n"), 0o600)
}

func (s *localServer) openStore(ctx context.Context, o serverOptions) (*store.Store, error) {
	db, err := store.Open(ctx, cmp.Or(o.db, filepath.Join(s.dir, "ringside.db")))
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, db.Close)
	return db, nil
}

func (s *localServer) lock(dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return fmt.Errorf("find the data folder: %w; choose another with --data", err)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("make the data folder: %w; choose another with --data", err)
	}
	s.dir = dir
	lock := flock.New(filepath.Join(s.dir, "server.lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return fmt.Errorf("lock the data folder: %w", err)
	}
	if !locked {
		return fmt.Errorf("another server, at %s, is using %s; stop it, or give this one its own --data", readLocal(s.dir, addressFile), s.dir)
	}
	s.closers = append(s.closers, lock.Close)
	return nil
}

func (s *localServer) listen(o serverOptions) error {
	address := o.listen
	if _, _, err := net.SplitHostPort(address); err != nil {
		return usageErrorf("--listen %q is not an address; use HOST:PORT, such as 0.0.0.0:7464", address)
	}
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%s is in use; stop what listens there, or choose another port with --listen", address)
	}
	if err != nil {
		return err
	}
	s.closers = append(s.closers, func() error {
		_ = listener.Close() // The HTTP server may have closed it already.
		return nil
	})
	local := *listener.Addr().(*net.TCPAddr)
	if local.IP.IsUnspecified() {
		local.IP = net.IPv4(127, 0, 0, 1)
	}
	if o.tlsCert == "" {
		s.url = "http://" + local.String()
		s.listener = listener
		return nil
	}
	config, err := serverTLS(o.tlsCert, o.tlsKey)
	if err != nil {
		return err
	}
	s.tls = config
	s.url = "https://" + local.String()
	s.listener = tls.NewListener(channel.Listener{Listener: listener}, config)
	return nil
}

func (s *localServer) close() {
	for i := len(s.closers) - 1; i >= 0; i-- {
		if err := s.closers[i](); err != nil {
			s.config.Log.Warn("could not close cleanly", "error", err)
		}
	}
}

// cancel ends a run for a reason of our own, which the API does not let a caller give.
func (s *localServer) cancel(ctx context.Context, runID, reason string) error {
	id, err := store.ParseRunID(runID)
	if err != nil {
		return err
	}
	_, err = s.Lifecycle.Cancel(ctx, id, reason, false)
	return err
}

// cancelWithGroups cancels runs, and the whole of each one's group. Its other runs would otherwise go on starting.
func (s *localServer) cancelWithGroups(ctx context.Context, runs []spec.Run, reason string) error {
	cancelled := map[string]bool{}
	for _, run := range runs {
		if run.Group == "" {
			if err := s.cancel(ctx, run.ID, reason); err != nil {
				return err
			}
			continue
		}
		if cancelled[run.Group] {
			continue
		}
		cancelled[run.Group] = true
		id, err := store.ParseGroupID(run.Group)
		if err != nil {
			return err
		}
		if err := s.Scheduler.CancelGroup(ctx, id, reason, false); err != nil {
			return err
		}
	}
	return nil
}
