package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ringside/api"
	"ringside/server"
	"ringside/server/webhook"
	"ringside/spec"
	"ringside/store"
	"ringside/store/objects"
	"ringside/verdict"
)

type serverOptions struct {
	listen, data, db string
	tlsCert, tlsKey  string
	advertise        string
	objects          string
	objectsLost      bool
	webhookHosts     []string
	server.Config
}

func (o *serverOptions) addStoreFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.data, "data", "", "the `DIR` for the database and tokens (default ~/.local/share/ringside)")
	flags.StringVar(&o.db, "db", "", "a postgres:// `URL` (default $RINGSIDE_DB, or SQLite under --data)")
}

func (o *serverOptions) addFlags(flags *pflag.FlagSet) {
	o.addStoreFlags(flags)
	flags.StringVar(&o.objects, "objects", "", "keep logs, uploads, artifacts and checkpoints at this `URL`, file:///DIR or s3://BUCKET/PREFIX (default the database)")
	flags.BoolVar(&o.objectsLost, "objects-lost", false, "start although --objects lacks what the database has stored there")
	flags.StringVar(&o.listen, "listen", "127.0.0.1:7464", "the `ADDR` to listen on; 0.0.0.0:7464 lets other machines in")
	flags.StringVar(&o.Topology, "topology-label", "rack", "the `LABEL` of which a run's nodes should share one value")
	flags.StringVar(&o.SharedDir, "shared-dir", "", "give each run a lasting folder, RINGSIDE_RUN_DIR, in this `DIR` that all nodes share")
	flags.TextVar((*spec.Duration)(&o.HalfLife), "fair-share-half-life", spec.Duration(24*time.Hour), "past use counts half as much in fair share after each `DURATION`; 0s counts only the slots held now")
	flags.DurationVar(&o.NodeTimeout, "node-timeout", time.Minute, "how long a node may be out of touch before its runs fail")
	flags.TextVar((*spec.Duration)(&o.Retention), "retention", spec.Duration(0), "delete runs this `DURATION` after their end, such as 90d; 0s keeps them")
	o.RunLogQuota = store.DefaultRunLogQuota
	flags.Var(sizeFlag{&o.RunLogQuota}, "run-log-quota", "keep the first and the last half of this `SIZE` of a run's log, over all its ranks and attempts")
	flags.TextVar((*spec.Duration)(&o.DiagnoseEvery), "diagnose-every", spec.Duration(0), "diagnose idle nodes once in each `DURATION`, and drain the suspects; 0s never does")
	o.Rules = verdict.Rules{}
	flags.Var(funcFlag{o.Rules.Add}, "health-rule", "override a health rule with `CODE=ACTION`: note, withhold, restart, drain or fatal; may be repeated")
	flags.StringVar(&o.Webhook.URL, "webhook", "", "post the events of all runs and nodes to `URL`")
	flags.StringSliceVar(&o.Webhook.Events, "webhook-events", nil, "send --webhook only these `TYPES` of "+strings.Join(spec.ServerEvents(), ", "))
	flags.StringSliceVar(&o.webhookHosts, "webhook-hosts", nil, "let users have webhooks at these `HOSTS`: HOST or *.DOMAIN for HTTPS, or either with :PORT for HTTP too (default none)")
}

func (o *serverOptions) checkStoreFlags() error {
	o.db = cmp.Or(o.db, os.Getenv("RINGSIDE_DB"))
	if o.db != "" && !store.IsPostgres(o.db) {
		return usageErrorf("--db takes a postgres:// URL; for SQLite leave it out, and choose the folder with --data")
	}
	return nil
}

func (o *serverOptions) check() error {
	if err := o.checkStoreFlags(); err != nil {
		return err
	}
	switch {
	case o.RunLogQuota < minRunLogQuota:
		return usageErrorf("--run-log-quota must be at least %v", spec.Size(minRunLogQuota))
	case o.SharedDir != "" && !filepath.IsAbs(o.SharedDir):
		return usageErrorf("--shared-dir takes the absolute path that the folder has on the nodes")
	case o.advertise != "" && !isWebURL(o.advertise):
		return usageErrorf("--advertise takes the URL of this one server, such as http://10.0.0.5:7464")
	case (o.tlsCert == "") != (o.tlsKey == ""):
		return usageErrorf("--tls-cert and --tls-key go together")
	}
	return o.checkWebhookFlags()
}

func (o *serverOptions) checkWebhookFlags() error {
	if o.Webhook.URL != "" && !isWebURL(o.Webhook.URL) {
		return usageErrorf("--webhook takes an http:// or https:// URL")
	}
	if _, err := webhook.PickEvents(o.Webhook.Events, spec.ServerEvents()); err != nil {
		return usageErrorf("--webhook-events %v", err)
	}
	if o.Webhook.URL == "" && len(o.Webhook.Events) > 0 {
		return usageErrorf("--webhook-events needs --webhook; users choose their own events with `ringside webhook set`")
	}
	hosts, err := webhook.ParseHosts(o.webhookHosts)
	if err != nil {
		return usageErrorf("--webhook-hosts %v", err)
	}
	o.Webhook.Hosts = hosts
	return nil
}

func isWebURL(text string) bool {
	parsed, err := url.Parse(text)
	if err != nil {
		return false
	}
	return parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

// objectsConfig reads --objects, without contacting the store.
func (o *serverOptions) objectsConfig(log *slog.Logger) (store.ObjectsConfig, error) {
	config := store.ObjectsConfig{Lost: o.objectsLost, Warn: log.Warn}
	if o.objects == "" {
		if o.objectsLost {
			return config, usageErrorf("--objects-lost needs --objects, to say where new objects go")
		}
		return config, nil
	}
	opened, err := objects.Open(o.objects)
	if err != nil {
		return config, usageErrorf("--objects %v", err)
	}
	config.Store = opened
	return config, nil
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
			a.announce(s)
			return api.Serve(ctx, s.Server, s.listener)
		},
	}
	options.addFlags(command.Flags())
	command.Flags().StringVar(&options.advertise, "advertise", "", "the `URL` at which other servers on the database reach this one (default from --listen)")
	command.Flags().StringVar(&options.tlsCert, "tls-cert", "", "serve HTTPS with the certificate chain in `FILE`, which is read again when it changes")
	command.Flags().StringVar(&options.tlsKey, "tls-key", "", "the `FILE` with that certificate's key")
	return command
}

// announce says where the server is, and how a browser and a node get in.
func (a *app) announce(s *localServer) {
	fmt.Fprintf(a.stdout, "Ringside is listening at %s\n  admin token:  %s\n  worker token: %s\n\n",
		s.url, describeToken(s.dir, adminTokenFile), describeToken(s.dir, workerTokenFile))
	address := s.listener.Addr().(*net.TCPAddr)
	outside := s.url
	if hostname, err := os.Hostname(); err == nil && address.IP.IsUnspecified() {
		outside = strings.Replace(s.url, "127.0.0.1", hostname, 1)
	}
	fmt.Fprintf(a.stdout, "The dashboard is at %s, and takes the admin token. To join a node, run on it:\n"+
		"  RINGSIDE_TOKEN=WORKER_TOKEN ringside worker --server %[1]s\n", outside)
	if address.IP.IsLoopback() {
		fmt.Fprintf(a.stdout, "Only this machine can connect. To let others in, use --listen 0.0.0.0:%d.\n", address.Port)
	}
}

// minRunLogQuota leaves room for a traceback.
const minRunLogQuota = 1 << 20
