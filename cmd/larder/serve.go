package main

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/internal/periodic"
	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/server"
	"github.com/larder-cache/larder/server/datadir"
)

const lockPollInterval = 10 * time.Millisecond

func (a *app) serveCommand() *cobra.Command {
	var ports string
	var temporary bool
	config := server.Config{Schedules: true}
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the server: schedules, the PostgreSQL and HTTP frontends, Temporal with its UI, and NATS",
		Long: `Applies the file if it has changed, and runs everything on loopback until it is
interrupted. Once ready, it writes its addresses and its token to server.json in
the data directory, where other commands find them.

--temporal, --nats and --staging each replace one embedded part. With --catalog it
is a server of a fleet.`,
		Example: "  larder serve\n  larder serve --ports auto\n  larder serve --ports http=9000,nats=auto",
		Args:    validateArgCount(0, 0),
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if temporary {
				return a.serveTemporary(command.Context(), config)
			}
			if a.server != "" {
				return usagef("serve starts a server, and --server or LARDER_SERVER names another; leave it out")
			}
			config.DataDir = a.resolveDataDir()
			if config.Ports, err = parsePorts(ports, server.DefaultPorts); err != nil {
				return err
			}
			if config.File, err = a.readFile(false); err != nil {
				return err
			}
			node, err := a.startServer(command.Context(), config)
			if err != nil {
				return err
			}
			a.logStartup(node)
			return errors.Join(a.serveUntilDone(command.Context(), node), node.Close())
		},
	}
	flags := command.Flags()
	flags.StringVar(&ports, "ports", "", "auto for free `PORTS`, or any of http=8470,postgres=5470,temporal=7233,temporal_ui=8233,nats=4222")
	addListenFlags(command, &config.Listen, "HTTP and PostgreSQL")
	addExternalFlags(command, &config, addNodeFlags)
	flags.BoolVar(&temporary, "temporary", false, "serve the commands that use the data directory, and stop with the last")
	flags.Lookup("temporary").Hidden = true
	return command
}

// startServer starts a server, first waiting for any temporary server to release the data
// directory.
func (a *app) startServer(ctx context.Context, config server.Config) (*server.Node, error) {
	for logged := false; ; logged = true {
		node, err := server.Start(ctx, config)
		if inUse, ok := errors.AsType[*datadir.InUseError](err); !ok || !inUse.Server.Temporary {
			return node, err
		}
		if !logged {
			a.notef("waiting for the commands that are using %s", config.DataDir)
		}
		if err := periodic.Sleep(ctx, lockPollInterval); err != nil {
			return nil, err
		}
	}
}

func (a *app) logStartup(node *server.Node) {
	if node.CatalogMoved {
		a.notef("moved the catalog of %s to PostgreSQL; its caches are retained", node.DataDir)
	}
	if node.FileDiffers {
		a.notef("%s differs from the definitions of the running fleet; `larder plan` shows how, and `larder apply` applies it", a.file)
	}
	a.logApplied(node.Applied)
}

func removePassword(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	parsed.User = url.User(parsed.User.Username())
	return parsed.String()
}

func (a *app) serveUntilDone(ctx context.Context, node *server.Node) error {
	info := node.Server
	err := a.print(info, func() {
		// Output that is not a terminal is often a log, and these links contain a sign-in token.
		if asTerminal(a.stdout) == nil {
			info.Console, _, _ = strings.Cut(info.Console, "?")
			info.TemporalUI, _, _ = strings.Cut(info.TemporalUI, "?")
		}
		a.printf("larder is ready\n")
		for _, line := range [][2]string{
			{"Role", node.Role}, {"Console", info.Console}, {"HTTP API", info.HTTP},
			{"PostgreSQL", removePassword(info.Postgres)}, {"Temporal UI", info.TemporalUI}, {"Temporal", info.Temporal},
			{"NATS", info.NATS[strings.LastIndex(info.NATS, "@")+1:]}, {"Token", "in " + node.DataDir.Path("server.json")},
		} {
			if line[1] != "" {
				a.printf("  %-12s %s\n", line[0], line[1])
			}
		}
	})
	if err == nil {
		<-ctx.Done()
	}
	return err
}

// serveTemporary runs the temporary server that a command starts.
func (a *app) serveTemporary(ctx context.Context, config server.Config) error {
	if flags := config.External.Flags(); len(flags) > 0 {
		return usagef("%s is set, and no server is running in %s; start `larder serve`, or name a running server with --server",
			flagToEnvName(strings.TrimPrefix(flags[0], "--")), a.resolveDataDir())
	}
	node, err := server.Start(ctx, server.Config{DataDir: a.resolveDataDir(), Temporary: true, OwnerToken: config.OwnerToken})
	if _, ok := errors.AsType[*datadir.InUseError](err); ok {
		return nil // the command will use the server that holds the lock
	}
	if err != nil {
		return err
	}
	return node.CloseWhenIdle(ctx)
}

func parsePorts(text string, ports server.Ports) (server.Ports, error) {
	switch text {
	case "":
		return ports, nil
	case "auto":
		return server.Ports{}, nil
	}
	requested, err := parsePairs("--ports", "auto or NAME", strings.Split(text, ","))
	byName := map[string]*int{"http": &ports.HTTP, "postgres": &ports.Postgres, "temporal": &ports.Temporal, "temporal_ui": &ports.TemporalUI, "nats": &ports.NATS}
	for name, value := range requested {
		if byName[name] == nil {
			return ports, usagef("--ports: no listener %q%s", name, suggest.DidYouMean(name, slices.Sorted(maps.Keys(byName))))
		}
		port, err := strconv.ParseUint(value, 10, 16)
		if err != nil && value != "auto" {
			return ports, usagef("--ports: %s=%s is neither auto nor a port up to 65535", name, value)
		}
		*byName[name] = int(port)
	}
	return ports, err
}
