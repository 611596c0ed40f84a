// Package pgurl applies the libpq options of a PostgreSQL URL that pgx would send to the server as
// settings, and separates the real settings from the startup packet, where poolers reject them.
package pgurl

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/larder-cache/larder/internal/sqltext"
)

// ignoredOptions have no effect without GSSAPI, or only describe the client.
var ignoredOptions = []string{"gsslib", "gssdelegation", "sslcompression", "fallback_application_name", "client_encoding", "pgbouncer"}

var tlsVersions = map[string]uint16{"TLSv1": tls.VersionTLS10, "TLSv1.1": tls.VersionTLS11, "TLSv1.2": tls.VersionTLS12, "TLSv1.3": tls.VersionTLS13}

// Settings are server settings by name.
type Settings map[string]string

// ApplyOptions applies the client options among config.RuntimeParams to config, and removes and
// returns the server settings, including those in `options`. Its errors quote no value.
func ApplyOptions(config *pgconn.Config) (Settings, error) {
	params, settings := config.RuntimeParams, Settings{}
	config.RuntimeParams = map[string]string{"client_encoding": "UTF8"}
	if remaining := parseCommandLine(params["options"], settings); remaining != "" {
		config.RuntimeParams["options"] = remaining // Some proxies route by it, as in endpoint=NAME.
	}
	delete(params, "options")

	dialer := &net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true}}
	config.DialFunc = dialer.DialContext
	for _, name := range slices.Sorted(maps.Keys(params)) {
		isOption, err := applyOption(config, dialer, name, params[name])
		if err != nil {
			return nil, fmt.Errorf("URL option %s %w", name, err)
		}
		if !isOption {
			settings[strings.ToLower(name)] = params[name]
		}
	}
	return settings, nil
}

func applyOption(config *pgconn.Config, dialer *net.Dialer, name, value string) (isOption bool, err error) {
	switch name {
	case "keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count":
		return true, setKeepAlive(dialer, name, value)
	case "hostaddr":
		return true, setHostAddresses(config, strings.Split(value, ","))
	case "ssl_min_protocol_version", "ssl_max_protocol_version":
		return true, setTLSVersion(config, name == "ssl_min_protocol_version", value)
	case "load_balance_hosts":
		if value == "random" {
			shuffleHosts(config)
		}
		return true, checkOneOf(value, "disable", "random")
	case "gssencmode":
		return true, checkOneOf(value, "disable", "prefer")
	case "sslcrl", "sslcrldir", "requirepeer", "requiressl", "replication":
		return true, errors.New("is not supported; remove it")
	}
	return slices.Contains(ignoredOptions, name), nil
}

func checkOneOf(value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("must be one of %s", strings.Join(choices, ", "))
}

func setKeepAlive(dialer *net.Dialer, name, value string) error {
	number, err := strconv.Atoi(value)
	if err != nil || number < 0 {
		return errors.New("must be a non-negative integer")
	}
	switch config := &dialer.KeepAliveConfig; name {
	case "keepalives_idle":
		config.Idle = time.Duration(number) * time.Second
	case "keepalives_interval":
		config.Interval = time.Duration(number) * time.Second
	case "keepalives_count":
		config.Count = number
	default:
		if config.Enable = number != 0; !config.Enable {
			dialer.KeepAlive = -1
		}
	}
	return nil
}

// listTargets returns every host, port and TLS configuration that config tries, in order.
func listTargets(config *pgconn.Config) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
}

// groupTargets returns the targets of each server, of which sslmode=prefer makes two.
func groupTargets(config *pgconn.Config) (groups [][]*pgconn.FallbackConfig) {
	for _, target := range listTargets(config) {
		if last := len(groups) - 1; last >= 0 && groups[last][0].Host == target.Host && groups[last][0].Port == target.Port {
			groups[last] = append(groups[last], target)
		} else {
			groups = append(groups, []*pgconn.FallbackConfig{target})
		}
	}
	return groups
}

func setTargets(config *pgconn.Config, groups [][]*pgconn.FallbackConfig) {
	targets := slices.Concat(groups...)
	config.Host, config.Port, config.TLSConfig, config.Fallbacks = targets[0].Host, targets[0].Port, targets[0].TLSConfig, targets[1:]
}

// setHostAddresses replaces the hosts. A certificate is still verified against the host's name,
// which its TLS configuration holds.
func setHostAddresses(config *pgconn.Config, addresses []string) error {
	groups := groupTargets(config)
	if len(addresses) != len(groups) {
		return fmt.Errorf("has %d addresses for %d hosts", len(addresses), len(groups))
	}
	for i, address := range addresses {
		if address == "" {
			continue
		}
		if net.ParseIP(address) == nil {
			return errors.New("must be a numeric IP address")
		}
		for _, target := range groups[i] {
			// pgx has configured no TLS for its default host, a Unix socket, whatever sslmode says.
			if network, _ := pgconn.NetworkAddress(target.Host, target.Port); network == "unix" {
				return errors.New("needs a host name in the URL too")
			}
			target.Host = address
		}
	}
	setTargets(config, groups)
	return nil
}

func shuffleHosts(config *pgconn.Config) {
	groups := groupTargets(config)
	rand.Shuffle(len(groups), func(i, j int) { groups[i], groups[j] = groups[j], groups[i] })
	setTargets(config, groups)
}

func setTLSVersion(config *pgconn.Config, isMinimum bool, value string) error {
	for _, target := range listTargets(config) {
		switch {
		case target.TLSConfig == nil:
		case isMinimum:
			target.TLSConfig.MinVersion = tlsVersions[value]
		default:
			target.TLSConfig.MaxVersion = tlsVersions[value]
		}
	}
	return checkOneOf(value, slices.Sorted(maps.Keys(tlsVersions))...)
}

var (
	settingArgument = regexp.MustCompile(`(?:^|\s)(?:-c\s*|--)([\w.-]+)=((?:\\.|[^\s\\])*)`)
	escapeSequence  = regexp.MustCompile(`\\(.)`)
)

// parseCommandLine adds the -c name=value and --name=value arguments in options to settings, and
// returns the other arguments.
func parseCommandLine(options string, settings Settings) string {
	for _, match := range settingArgument.FindAllStringSubmatch(options, -1) {
		settings[strings.ToLower(strings.ReplaceAll(match[1], "-", "_"))] = escapeSequence.ReplaceAllString(match[2], "$1")
	}
	return strings.TrimSpace(settingArgument.ReplaceAllString(options, ""))
}

// SetLocalSQL returns a query that applies the settings until the end of the transaction.
func (s Settings) SetLocalSQL() string { return s.setConfigSQL(true) }

// SetForSession applies the settings until conn is closed.
func (s Settings) SetForSession(ctx context.Context, conn *pgconn.PgConn) error {
	return conn.Exec(ctx, s.setConfigSQL(false)).Close()
}

func (s Settings) setConfigSQL(isLocal bool) string {
	calls := make([]string, 0, len(s))
	for _, name := range slices.Sorted(maps.Keys(s)) {
		calls = append(calls, fmt.Sprintf("set_config(%s, %s, %t)", quoteLiteral(name), quoteLiteral(s[name]), isLocal))
	}
	return "select " + strings.Join(calls, ", ")
}

// quoteLiteral does not depend on standard_conforming_strings, which is not set yet.
func quoteLiteral(text string) string {
	return "E" + sqltext.String(strings.ReplaceAll(text, `\`, `\\`))
}
