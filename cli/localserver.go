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
	"ringside/store"
)

// localServer is a server with its data folder locked and its port open.
type localServer struct {
	*server.Server
	config   server.Config
	dir, url string
	listener net.Listener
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
	hostname, _ := os.Hostname() // the folder alone may have to do
	s.config.ID, s.config.DataDir = hostname+":"+s.dir, s.dir
	secrets := map[string]*string{adminTokenFile: &s.config.AdminToken, workerTokenFile: &s.config.WorkerToken, secretsKeyFile: &s.config.SecretsKey}
	if o.Webhook != "" {
		secrets[webhookSecretFile] = &s.config.WebhookSecret
	}
	for file, secret := range secrets {
		if *secret, err = ownToken(s.dir, file); err != nil {
			return nil, err
		}
	}
	db, err := s.openStore(ctx, o)
	if err != nil {
		return nil, err
	}
	if err := db.UseObjects(ctx, objects); err != nil {
		return nil, err
	}
	if s.Server, err = server.New(ctx, db, s.config); err != nil {
		return nil, err
	}
	return s, os.WriteFile(filepath.Join(s.dir, addressFile), []byte(s.url+"\n"), 0o600)
}

func (s *localServer) openStore(ctx context.Context, o serverOptions) (*store.Store, error) {
	db, err := store.Open(ctx, cmp.Or(o.db, filepath.Join(s.dir, "ringside.db")))
	if err == nil {
		s.closers = append(s.closers, db.Close)
	}
	return db, err
}

func (s *localServer) lock(dir string) (err error) {
	if s.dir, err = filepath.Abs(dir); err == nil {
		err = os.MkdirAll(s.dir, 0o700)
	}
	if err != nil {
		return fmt.Errorf("make the data folder: %w; choose another with --data", err)
	}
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

func (s *localServer) listen(o serverOptions) (err error) {
	address := o.listen
	if _, _, err := net.SplitHostPort(address); err != nil {
		return usageErrorf("--listen %q is not an address; use HOST:PORT, such as 0.0.0.0:7464", address)
	}
	if s.listener, err = net.Listen("tcp", address); errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%s is in use; stop what listens there, or choose another port with --listen", address)
	} else if err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { _ = s.listener.Close(); return nil }) // serving closes it too
	local := *s.listener.Addr().(*net.TCPAddr)
	if local.IP.IsUnspecified() {
		local.IP = net.IPv4(127, 0, 0, 1)
	}
	if s.url = "http://" + local.String(); o.tlsCert == "" {
		return nil
	}
	config, err := serving(o.tlsCert, o.tlsKey)
	s.url, s.listener = "https://"+local.String(), tls.NewListener(s.listener, config)
	return err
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
	if err == nil {
		_, err = s.Lifecycle.Cancel(ctx, id, reason, false)
	}
	return err
}
