package mysql

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/larder-cache/larder/internal/suggest"
)

const connectTimeout = 15 * time.Second

var databaseNamePattern = regexp.MustCompile(`^[a-z0-9_-]{1,64}$`)

// optionNames maps the option names of PostgreSQL's, MySQL's and Go's clients, in lower case and
// without - and _, to the documented name.
var optionNames = map[string]string{
	"sslmode": "sslmode", "tls": "sslmode", "ssl": "sslmode",
	"sslrootcert": "sslrootcert", "sslca": "sslrootcert", "sslcert": "sslcert", "sslkey": "sslkey",
	"connecttimeout": "connect_timeout", "socket": "socket", "user": "user", "password": "password",
	"tierdatabase": "tier_database",
}

var sslModes = map[string]string{
	"disable": "disable", "disabled": "disable", "false": "disable",
	"": "prefer", "prefer": "prefer", "preferred": "prefer",
	"require": "require", "required": "require", "skipverify": "require",
	"verifyca":   "verify-ca",
	"verifyfull": "verify-full", "verifyidentity": "verify-full", "true": "verify-full",
}

func normalizeOption(word string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(word))
}

// parseURL never quotes the URL in an error.
func parseURL(address string) (config *mysql.Config, tierDatabase string, err error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Opaque != "" {
		return nil, "", errors.New("its URL cannot be read; write mysql://user:password@host:3306/database")
	}
	options, err := parseOptions(parsed.RawQuery)
	if err != nil {
		return nil, "", err
	}
	config = mysql.NewConfig()
	password, _ := parsed.User.Password()
	config.User, config.Passwd = cmp.Or(options["user"], parsed.User.Username()), cmp.Or(options["password"], password)
	config.DBName = strings.TrimPrefix(parsed.Path, "/")
	host := cmp.Or(parsed.Hostname(), "localhost")
	config.Net, config.Addr = "tcp", net.JoinHostPort(host, cmp.Or(parsed.Port(), "3306"))
	if options["socket"] != "" {
		config.Net, config.Addr = "unix", options["socket"]
	}
	config.ConnectionAttributes, config.Logger, config.Timeout = "program_name:larder", &mysql.NopLogger{}, connectTimeout
	if text, ok := options["connect_timeout"]; ok {
		seconds, err := strconv.ParseUint(text, 10, 16)
		if err != nil || seconds == 0 {
			return nil, "", errors.New("connect_timeout in its URL is a number of seconds, such as 10")
		}
		config.Timeout = time.Duration(seconds) * time.Second
	}
	if tierDatabase = cmp.Or(options["tier_database"], "larder"); !databaseNamePattern.MatchString(tierDatabase) {
		return nil, "", errors.New("tier_database in its URL is a name of up to 64 lower-case letters, digits, _ and -")
	}
	return config, tierDatabase, configureTLS(config, host, options)
}

func parseOptions(query string) (map[string]string, error) {
	written, err := url.ParseQuery(query)
	if err != nil {
		return nil, errors.New("the options in its URL cannot be read; write ?name=value&name=value")
	}
	options := map[string]string{}
	for name := range written {
		canonicalName, ok := optionNames[normalizeOption(name)]
		if !ok {
			choices := slices.Compact(slices.Sorted(maps.Values(optionNames)))
			return nil, fmt.Errorf("its URL has the unknown option %q%s", name,
				cmp.Or(suggest.DidYouMean(name, choices), "; the options are "+strings.Join(choices, ", ")))
		}
		options[canonicalName] = written.Get(name)
	}
	return options, nil
}

func configureTLS(config *mysql.Config, host string, options map[string]string) error {
	mode, ok := sslModes[normalizeOption(options["sslmode"])]
	switch {
	case !ok:
		return fmt.Errorf("sslmode %q is not one of disable, prefer, require, verify-ca and verify-full", options["sslmode"])
	case mode == "disable":
		return nil
	case options["sslrootcert"] != "" && mode != "verify-full":
		mode = "verify-ca" // a configured CA implies verification
	}
	settings := &tls.Config{ServerName: host, InsecureSkipVerify: mode != "verify-full"}
	if path := options["sslrootcert"]; path != "" {
		pem, err := os.ReadFile(path)
		if err != nil {
			return fmt.Errorf("sslrootcert: %w", err)
		}
		if settings.RootCAs = x509.NewCertPool(); !settings.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("sslrootcert: %s holds no PEM certificate", path)
		}
	}
	if options["sslcert"] != "" || options["sslkey"] != "" {
		pair, err := tls.LoadX509KeyPair(options["sslcert"], options["sslkey"])
		if err != nil {
			return fmt.Errorf("sslcert and sslkey: %w", err)
		}
		settings.Certificates = []tls.Certificate{pair}
	}
	if mode == "verify-ca" {
		settings.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, settings.RootCAs) }
	}
	config.TLS, config.AllowFallbackToPlaintext = settings, mode == "prefer"
	config.AllowCleartextPasswords = strings.HasPrefix(mode, "verify") // for PAM, LDAP and cloud tokens
	return nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}
