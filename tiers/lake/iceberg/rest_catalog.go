package iceberg

import (
	"cmp"
	"context"
	"crypto/tls"
	"net/http"
	"net/url"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog/rest"

	"github.com/larder-cache/larder/internal/fault"
)

// delegationHeader requests storage credentials, which larder does not use. The client always sets
// it, and a catalog that cannot vend credentials, such as Polaris without STS, rejects the request.
const delegationHeader = "X-Iceberg-Access-Delegation"

// openRESTCatalog connects with a transport that omits delegationHeader, unless properties set it.
// The client applies properties only after its configuration request, so those that this request
// needs are also passed as options.
func openRESTCatalog(ctx context.Context, properties iceberg.Properties) (*rest.Catalog, error) {
	isEnabled := func(name string) bool { return strings.EqualFold(properties[name], "true") }
	options := []rest.Option{
		rest.WithAdditionalProps(properties), rest.WithWarehouseLocation(properties["warehouse"]),
		rest.WithOAuthToken(properties["token"]), rest.WithCredential(properties["credential"]),
		rest.WithScope(properties["scope"]), rest.WithAudience(properties["audience"]), rest.WithResource(properties["resource"]),
	}
	if address := cmp.Or(properties["oauth2-server-uri"], properties["rest.authorization-url"]); address != "" {
		parsed, err := url.Parse(address)
		if err != nil || parsed.Host == "" {
			return nil, fault.Permanentf("its option oauth2-server-uri is not a URL")
		}
		options = append(options, rest.WithAuthURI(parsed))
	}
	if isEnabled("rest.sigv4-enabled") {
		options = append(options, rest.WithSigV4RegionSvc(properties["rest.signing-region"], properties["rest.signing-name"]))
	}
	if isEnabled("rest.tls.skip-verify") {
		options = append(options, rest.WithTLSConfig(&tls.Config{InsecureSkipVerify: true}))
	}
	if !hasDelegationProperty(properties) {
		options = append(options, rest.WithTransportFactory(newTransportWithoutDelegation))
	}
	return rest.NewCatalog(ctx, defaultNamespace, properties["uri"], options...)
}

func hasDelegationProperty(properties iceberg.Properties) bool {
	for name := range properties {
		if strings.EqualFold(name, "header."+delegationHeader) {
			return true
		}
	}
	return false
}

type transportWithoutDelegation struct{ *http.Transport }

func newTransportWithoutDelegation(config *tls.Config) (http.RoundTripper, func()) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config}
	return transportWithoutDelegation{transport}, transport.CloseIdleConnections
}

// RoundTrip leaves a request that is signed for AWS unchanged, since its signature covers the header.
func (t transportWithoutDelegation) RoundTrip(request *http.Request) (*http.Response, error) {
	if !strings.HasPrefix(request.Header.Get("Authorization"), "AWS4-") {
		request = request.Clone(request.Context())
		request.Header.Del(delegationHeader)
	}
	return t.Transport.RoundTrip(request)
}
