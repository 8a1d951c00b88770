package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ringside/api"
	"ringside/server"
	"ringside/spec"
	"ringside/store"
	"ringside/verdict"
)

type serverOptions struct {
	listen, data, db string
	tlsCert, tlsKey  string
	server.Config
}

func (o *serverOptions) addStoreFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.data, "data", "", "the `DIR` for the database and tokens (default ~/.local/share/ringside)")
	flags.StringVar(&o.db, "db", "", "a postgres:// `URL` (default $RINGSIDE_DB, or SQLite under --data)")
}

func (o *serverOptions) addFlags(flags *pflag.FlagSet) {
	o.addStoreFlags(flags)
	flags.StringVar(&o.listen, "listen", "127.0.0.1:7464", "the `ADDR` to listen on; 0.0.0.0:7464 lets other machines in")
	flags.StringVar(&o.Topology, "topology-label", "rack", "the `LABEL` of which a run's nodes should share one value")
	flags.DurationVar(&o.NodeTimeout, "node-timeout", time.Minute, "how long a node may be out of touch before its runs fail")
	flags.TextVar((*spec.Duration)(&o.Retention), "retention", spec.Duration(0), "delete runs this `DURATION` after their end, such as 90d; 0s keeps them")
	flags.TextVar((*spec.Duration)(&o.DiagnoseEvery), "diagnose-every", spec.Duration(0), "diagnose idle nodes once in each `DURATION`, and drain the suspects; 0s never does")
	o.Rules = verdict.Rules{}
	flags.Var(keyFlag{o.Rules.Add}, "health-rule", "override a health rule with `CODE=ACTION`: note, restart, drain or fatal; may be repeated")
	flags.StringVar(&o.Webhook, "webhook", "", "post to `URL` when a run ends or goes non-finite, or a node is drained")
}

func (o *serverOptions) check() error {
	o.db = cmp.Or(o.db, os.Getenv("RINGSIDE_DB"))
	switch hook, err := url.Parse(o.Webhook); {
	case o.db != "" && !store.IsPostgres(o.db):
		return usageErrorf("--db takes a postgres:// URL; for SQLite leave it out, and choose the folder with --data")
	case o.Webhook != "" && (err != nil || hook.Host == "" || hook.Scheme != "http" && hook.Scheme != "https"):
		return usageErrorf("--webhook takes an http:// or https:// URL")
	case (o.tlsCert == "") != (o.tlsKey == ""):
		return usageErrorf("--tls-cert and --tls-key go together")
	}
	return nil
}

func (a *app) serverCommand() *cobra.Command {
	var options serverOptions
	command := &cobra.Command{
		Use:   "server",
		Short: "Run the control plane",
		Long: "Run the control plane: the API, the scheduler and the dashboard.\n\n" +
			"Its tokens are RINGSIDE_ADMIN_TOKEN and RINGSIDE_WORKER_TOKEN where those are set,\n" +
			"and otherwise the files admin-token and worker-token in its data folder.\n" +
			"Stopping it leaves ranks running.",
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			s, err := openServer(ctx, options, a.logger(slog.LevelInfo))
			if err != nil {
				return err
			}
			defer s.close()
			fmt.Fprintf(a.stdout, "Ringside is listening at %s\n  admin token:  %s\n  worker token: %s\n",
				s.url, describeToken(s.dir, adminTokenFile), describeToken(s.dir, workerTokenFile))
			return api.Serve(ctx, s.Server, s.listener)
		},
	}
	options.addFlags(command.Flags())
	command.Flags().StringVar(&options.tlsCert, "tls-cert", "", "serve HTTPS with the certificate chain in `FILE`, which is read again when it changes")
	command.Flags().StringVar(&options.tlsKey, "tls-key", "", "the `FILE` with that certificate's key")
	return command
}

func (a *app) logger(level slog.Leveler) *slog.Logger {
	return slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: level}))
}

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
		_, err = s.Scheduler.Cancel(ctx, id, reason)
	}
	return err
}
