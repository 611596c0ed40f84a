// Package external connects to the services that replace the embedded ones: a Temporal cluster,
// NATS, and a staging location shared by several machines. It marks each with the installation ID
// and rejects one that belongs to another installation.
package external

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
)

// Services holds the addresses of the external services. An empty one is embedded or in the data
// directory.
type Services struct {
	Temporal Temporal
	NATS     NATS
	Catalog  string // a postgres:// URL
	Staging  string // a bucket URL or a directory
}

// Flags lists the options that name the services in use.
func (s Services) Flags() (flags []string) {
	for _, option := range [][2]string{{"--temporal", s.Temporal.Address}, {"--nats", s.NATS.URL}, {"--catalog", s.Catalog}, {"--staging", s.Staging}} {
		if option[1] != "" {
			flags = append(flags, option[0])
		}
	}
	return flags
}

// Check rejects settings that would be ignored or would split an installation's state.
func (s Services) Check() error {
	switch {
	case s.Temporal.Address == "" && s.Temporal != Temporal{}:
		return errors.New("the --temporal-… options need --temporal HOST:PORT")
	case s.NATS.URL == "" && s.NATS != NATS{}:
		return errors.New("the --nats-… options need --nats URL")
	case s.Catalog == "":
		return nil
	case !strings.Contains(s.Catalog, "://"):
		return errors.New("--catalog must be a URL such as postgres://larder@db/larder")
	case s.Temporal.Address == "":
		return errors.New("--catalog needs --temporal: processes that share a catalog must share the workflows of its runs")
	case s.Staging == "":
		return errors.New("--catalog needs --staging, a bucket or a directory that every machine mounts: one process commits the parts that others write")
	}
	return nil
}

// TLS names PEM files. With none, the system's authorities are trusted.
type TLS struct {
	CA        string // the CA of the server's certificate
	Cert, Key string // the client's, for mutual TLS
}

// load builds the TLS configuration. prefix is the flag prefix used in errors.
func (t TLS) load(prefix string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		text, err := os.ReadFile(t.CA)
		if err != nil {
			return nil, fmt.Errorf("%s-ca: %w", prefix, err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s-ca: %s holds no PEM certificate", prefix, t.CA)
		}
	}
	if (t.Cert == "") != (t.Key == "") {
		return nil, fmt.Errorf("%[1]s-cert and %[1]s-key must be set together", prefix)
	}
	if t.Cert == "" {
		return config, nil
	}
	// Each connection reads the files again, so a renewed certificate needs no restart.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(t.Cert, t.Key)
		if err != nil {
			return nil, fmt.Errorf("%[1]s-cert and %[1]s-key: %w", prefix, err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}
