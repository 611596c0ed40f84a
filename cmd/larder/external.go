package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/larder-cache/larder/server"
)

// addExternalFlags adds the flags for external services and for the process's role to command. Each
// also has an environment variable.
func addExternalFlags(command *cobra.Command, config *server.Config, addRole func(*pflag.FlagSet, *server.Config)) {
	flags, temporal, nats := pflag.NewFlagSet("", pflag.ContinueOnError), &config.External.Temporal, &config.External.NATS
	flags.StringVar(&temporal.Address, "temporal", "", "use the Temporal cluster at `HOST:PORT`")
	flags.StringVar(&temporal.Namespace, "temporal-namespace", "", "its namespace, if that `NAME` is not larder")
	flags.StringVar(&temporal.APIKey, "temporal-api-key", "", "its API `KEY`, which turns TLS on")
	flags.BoolVar(&temporal.Secure, "temporal-tls", false, "use TLS with Temporal")
	flags.StringVar(&temporal.TLS.CA, "temporal-ca", "", "the PEM `FILE` of the authority of Temporal's certificate")
	flags.StringVar(&temporal.TLS.Cert, "temporal-cert", "", "the PEM `FILE` of a client certificate for Temporal")
	flags.StringVar(&temporal.TLS.Key, "temporal-key", "", "the PEM `FILE` of its key")
	flags.StringVar(&temporal.ServerName, "temporal-server-name", "", "the `NAME` in Temporal's certificate, if not its host")
	flags.StringVar(&temporal.UI, "temporal-ui", "", "the `URL` of Temporal's web UI, for links")
	flags.StringVar(&nats.URL, "nats", "", "use the NATS servers at this `URL`, or at several with commas")
	flags.StringVar(&nats.Credentials, "nats-creds", "", "the credentials `FILE` of a NATS user")
	flags.StringVar(&nats.TLS.CA, "nats-ca", "", "the PEM `FILE` of the authority of NATS's certificate")
	flags.StringVar(&nats.TLS.Cert, "nats-cert", "", "the PEM `FILE` of a client certificate for NATS")
	flags.StringVar(&nats.TLS.Key, "nats-key", "", "the PEM `FILE` of its key")
	flags.StringVar(&config.External.Catalog, "catalog", "", "share the catalog in the PostgreSQL database at this `URL`")
	flags.StringVar(&config.External.Staging, "staging", "", "store runs' files at this bucket `URL`, or in a shared directory")
	flags.StringVar(&config.OwnerToken, "owner-token", "", "use this `TOKEN` as the owner's, instead of generating one")
	addRole(flags, config)
	flags.VisitAll(func(flag *pflag.Flag) { flag.Usage += " (" + flagToEnvName(flag.Name) + ")" })
	command.Flags().AddFlagSet(flags)

	// As flag defaults, the variables' values would appear in the help, including secrets.
	command.PreRunE = func(*cobra.Command, []string) (err error) {
		flags.VisitAll(func(flag *pflag.Flag) {
			if value := os.Getenv(flagToEnvName(flag.Name)); value != "" && !flag.Changed && flag.Value.Set(value) != nil {
				err = usagef("%s is %q, and must be %s", flagToEnvName(flag.Name), value, expectedValues[flag.Value.Type()])
			}
		})
		return err
	}
}

// expectedValues describes the valid values of each flag type, except string, which accepts
// anything.
var expectedValues = map[string]string{
	"bool": "true or false", "int": "an integer", "duration": "a duration such as 30s", "stringSlice": "comma-separated names",
}

func flagToEnvName(flag string) string {
	return "LARDER_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// addListenFlags adds --listen and its TLS flags to command.
func addListenFlags(command *cobra.Command, config *server.ListenConfig, endpoints string) {
	flags := command.Flags()
	flags.StringVar(&config.Address, "listen", "", "also serve "+endpoints+" on this IP `ADDRESS`, or 0.0.0.0 for all")
	flags.StringVar(&config.CertFile, "tls-cert", "", "the PEM `FILE` of the certificate for "+endpoints)
	flags.StringVar(&config.KeyFile, "tls-key", "", "the PEM `FILE` of its key")
	flags.BoolVar(&config.Insecure, "insecure", false, "allow --listen beyond loopback without TLS")
}
