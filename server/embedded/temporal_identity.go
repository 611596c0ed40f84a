package embedded

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"

	"go.temporal.io/server/common/rpc/encryption"
)

// An identity is a certificate whose private key never leaves this process. Temporal's internal
// services check no token, so they accept only callers that present it.
type identity struct {
	certificate tls.Certificate
	trusted     *x509.CertPool
}

func newIdentity() (*identity, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "larder"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		// The certificate is valid for the life of the process, even if the clock changes.
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Now().AddDate(100, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(leaf)
	return &identity{tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}, trusted}, nil
}

// anonymousClientConfig returns the TLS configuration of a client without a certificate.
func (i *identity) anonymousClientConfig() *tls.Config {
	return &tls.Config{RootCAs: i.trusted, ServerName: loopback, NextProtos: []string{"h2"}, MinVersion: tls.VersionTLS13}
}

// internalClientConfig returns the TLS configuration of a client inside this process.
func (i *identity) internalClientConfig() *tls.Config {
	config := i.anonymousClientConfig()
	config.Certificates = []tls.Certificate{i.certificate}
	return config
}

func (i *identity) serverTLSConfig(clients tls.ClientAuthType) *tls.Config {
	config := i.internalClientConfig()
	config.ClientCAs, config.ClientAuth = i.trusted, clients
	return config
}

func (i *identity) GetInternodeServerConfig() (*tls.Config, error) {
	return i.serverTLSConfig(tls.RequireAndVerifyClientCert), nil
}

func (i *identity) GetFrontendServerConfig() (*tls.Config, error) {
	return i.serverTLSConfig(tls.VerifyClientCertIfGiven), nil
}

func (i *identity) GetInternodeClientConfig() (*tls.Config, error) {
	return i.internalClientConfig(), nil
}

func (i *identity) GetFrontendClientConfig() (*tls.Config, error) {
	return i.internalClientConfig(), nil
}

func (i *identity) GetRemoteClusterClientConfig(string) (*tls.Config, error) {
	return i.internalClientConfig(), nil
}

func (*identity) GetExpiringCerts(time.Duration) (expiring, expired encryption.CertExpirationMap, err error) {
	return nil, nil, nil
}
