package mysql_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/sources/mysql"
	"github.com/larder-cache/larder/testenv"
)

// writeCertificate writes a self-signed certificate for localhost, with its key, to a path that a
// server can read.
func writeCertificate(t *testing.T) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, DNSNames: []string{"localhost"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	public, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	path := filepath.Join(os.TempDir(), "larder-"+rand.Text()+".pem")
	t.Cleanup(func() { _ = os.Remove(path) })
	require.NoError(t, os.WriteFile(path, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: public}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), 0o644))
	return path
}

func TestSSLModes(t *testing.T) {
	own, other := writeCertificate(t), writeCertificate(t)
	db := testenv.DedicatedMariaDB(t, "ssl-cert="+own, "ssl-key="+own, "ssl-ca="+own).NewDatabase(t)
	db.Exec(t, "create user cert_user identified by 'x' require x509; grant select on *.* to cert_user")
	byName, certUserURL := strings.Replace(db.URL, "127.0.0.1", "localhost", 1), "mysql://cert_user:x@"+db.Server.Addr()+"/"
	for url, encrypted := range map[string]bool{
		db.URL: true, db.URL + "?sslmode=disable": false, db.URL + "?ssl-mode=REQUIRED": true,
		db.URL + "?sslmode=verify-ca&sslrootcert=" + own:   true,
		byName + "?sslmode=verify-full&ssl-ca=" + own:      true,
		certUserURL + "?sslcert=" + own + "&sslkey=" + own: true,
	} {
		assert.Equal(t, encrypted, querySessionStatus(t, openSource(t, url, 1), "SSL_CIPHER") != "", url)
	}
	plaintextServer := testenv.MariaDB(t).Server
	if testenv.UsesMySQL() { // It generates a certificate by default.
		plaintextServer = testenv.DedicatedMariaDB(t, "tls-version=")
	}
	for url, cause := range map[string]string{
		db.URL + "?sslmode=verify-full&sslrootcert=" + own: "127.0.0.1",
		db.URL + "?sslmode=require&sslrootcert=" + other:   "unknown authority",
		byName + "?tls=true":                               "certificate",
		plaintextServer.URL("") + "?sslmode=require":       "does not support TLS",
		certUserURL: "Access denied",
		strings.Replace(db.URL, "@", "-wrong@", 1): "Access denied",
	} {
		_, err := openSource(t, url, 1).Tables(t.Context())
		require.ErrorContains(t, err, cause, url)
		assert.True(t, fault.IsPermanent(err), url)
		assert.NotContains(t, err.Error(), testenv.MariaDBPassword)
	}
}

func TestInvalidURLIsRejectedWithoutItsPassword(t *testing.T) {
	for url, message := range map[string]string{
		"mysql://u:hunter2@tcp(db:3306)/shop":           "write mysql://user:password@host:3306/database",
		"mysql://u:hunter2@db/shop?sslmod=require":      `did you mean "sslmode"`,
		"mysql://u:hunter2@db/shop?sslmode=strict":      "verify-full",
		"mysql://u:hunter2@db/shop?connect_timeout=1m":  "seconds",
		"mysql://u:hunter2@db/shop?sslrootcert=/absent": "sslrootcert",
	} {
		_, err := mysql.Open(url, 1)
		require.ErrorContains(t, err, message)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
