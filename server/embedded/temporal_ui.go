package embedded

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"io/fs"
	"net/http"
	"sync"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	"github.com/temporalio/ui-server/v2/server/route"
	"github.com/temporalio/ui-server/v2/ui"
)

// UI returns Temporal's web UI. A browser signs in by opening any of its pages
// with ?token=<token>.
func (t *Temporal) UI() http.Handler {
	// Built lazily: most servers run for one command and never serve the UI.
	build := sync.OnceValues(t.buildUI)
	return requireToken(t.token, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handler, err := build()
		if err != nil {
			http.Error(w, "temporal UI: "+err.Error(), http.StatusInternalServerError)
			return
		}
		handler.ServeHTTP(w, r)
	}))
}

// buildUI registers the UI's routes directly, because the UI's own server would open an
// unauthenticated port.
func (t *Temporal) buildUI() (http.Handler, error) {
	key, err := x509.MarshalPKCS8PrivateKey(t.identity.certificate.PrivateKey)
	if err != nil {
		return nil, err
	}
	certificate := encodePEM("CERTIFICATE", t.identity.certificate.Leaf.Raw)
	settings, err := uiconfig.NewConfigProviderWithRefresh(&uiconfig.Config{
		TemporalGRPCAddress: t.frontend,
		DefaultNamespace:    Namespace,
		DisableNewsFetch:    true,
		TLS: uiconfig.TLS{
			CaData: certificate, CertData: certificate, KeyData: encodePEM("PRIVATE KEY", key),
			EnableHostVerification: true, ServerName: loopback,
		},
	})
	if err != nil {
		return nil, err
	}
	assets, err := ui.Assets()
	if err != nil {
		return nil, err
	}
	if assets, err = fs.Sub(assets, "local"); err != nil {
		return nil, err
	}

	handler := echo.New()
	handler.Use(middleware.Secure())
	route.SetRenderRoute(handler, "/")
	if err := route.SetAPIRoutes(handler, settings, nil); err != nil {
		return nil, err
	}
	return handler, route.SetUIRoutes(handler, "", assets, settings)
}

func encodePEM(kind string, der []byte) string {
	return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
