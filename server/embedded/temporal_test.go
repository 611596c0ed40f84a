package embedded

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const testToken = "open-sesame"

func double(_ context.Context, n int) (int, error) { return 2 * n, nil }

func doubleOnSignal(ctx workflow.Context) (n int, err error) {
	workflow.GetSignalChannel(ctx, "number").Receive(ctx, &n)
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	err = workflow.ExecuteActivity(ctx, double, n).Get(ctx, &n)
	return n, err
}

func dial(t *testing.T, server *Temporal, token string) (client.Client, error) {
	return client.DialContext(t.Context(), client.Options{
		HostPort: server.Address, Namespace: Namespace,
		Credentials:       client.NewAPIKeyStaticCredentials(token),
		ConnectionOptions: client.ConnectionOptions{TLSDisabled: true},
	})
}

func TestWorkflowResumesAfterRestartInDirectoryWithSpecialCharacters(t *testing.T) {
	ctx, dir := t.Context(), filepath.Join(t.TempDir(), "a b?c#d%20")
	require.NoError(t, os.Mkdir(dir, 0o700))
	first, err := StartTemporal(ctx, dir, testToken, 0)
	require.NoError(t, err)
	_, err = first.Client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: "w", TaskQueue: "q",
		TypedSearchAttributes: temporal.NewSearchAttributes(temporal.NewSearchAttributeKeyKeyword("Dataset").ValueSet("orders")),
	}, doubleOnSignal)
	require.NoError(t, err)
	require.NoError(t, first.Close())
	require.FileExists(t, filepath.Join(dir, "temporal.db"))

	second, err := StartTemporal(ctx, dir, testToken, 0)
	require.NoError(t, err)
	defer func() { require.NoError(t, second.Close()) }()
	w := worker.New(second.Client, "q", worker.Options{})
	w.RegisterWorkflow(doubleOnSignal)
	w.RegisterActivity(double)
	require.NoError(t, w.Start())
	defer w.Stop()

	require.NoError(t, second.Client.SignalWorkflow(ctx, "w", "", "number", 21))
	var result int
	require.NoError(t, second.Client.GetWorkflow(ctx, "w", "").Get(ctx, &result))
	require.Equal(t, 42, result)
	require.Eventually(t, func() bool {
		found, err := second.Client.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: `Dataset = "orders"`})
		return err == nil && found.Count == 1
	}, time.Minute, 20*time.Millisecond)
}

func TestTemporalAndUIRequireToken(t *testing.T) {
	server, err := StartTemporal(t.Context(), t.TempDir(), testToken, 0)
	require.NoError(t, err)
	defer func() { require.NoError(t, server.Close()) }()

	t.Run("frontend", func(t *testing.T) {
		for _, invalidToken := range []string{"", "guess"} {
			_, err := dial(t, server, invalidToken)
			var denied *serviceerror.PermissionDenied
			require.ErrorAs(t, err, &denied)
		}
		externalClient, err := dial(t, server, testToken)
		require.NoError(t, err)
		defer externalClient.Close()
		_, err = externalClient.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{})
		require.NoError(t, err)
	})

	t.Run("internal services", func(t *testing.T) {
		// A service that accepts a connection sends its HTTP/2 settings first.
		readServerPreface := func(hostPort string, config *tls.Config) error {
			conn, err := tls.Dial("tcp", hostPort, config)
			if err != nil {
				return err
			}
			_, err = conn.Read(make([]byte, 1))
			return errors.Join(err, conn.Close())
		}
		for _, host := range server.hosts {
			if host.Self != server.frontend {
				require.NoError(t, readServerPreface(host.Self, server.identity.internalClientConfig()))
				require.Error(t, readServerPreface(host.Self, server.identity.anonymousClientConfig()))
			}
		}
	})

	t.Run("UI", func(t *testing.T) {
		site := httptest.NewServer(server.UI())
		defer site.Close()
		browser := site.Client()
		browser.Jar, err = cookiejar.New(nil)
		require.NoError(t, err)
		sendRequest := func(method, page, fetchSite string) *http.Response {
			request, err := http.NewRequestWithContext(t.Context(), method, site.URL+page, strings.NewReader("{}"))
			require.NoError(t, err)
			request.Header.Set("Sec-Fetch-Site", fetchSite)
			response, err := browser.Do(request)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			return response
		}
		const list = "/api/v1/namespaces/larder/workflows"
		for _, page := range []string{"/", list, "/?token=guess"} {
			require.Equal(t, http.StatusUnauthorized, sendRequest("GET", page, "none").StatusCode, page)
		}

		redirected := sendRequest("GET", "/namespaces/larder/workflows/cache%2Forders?token="+testToken, "none")
		require.Equal(t, http.StatusOK, redirected.StatusCode)
		require.Equal(t, "/namespaces/larder/workflows/cache%2Forders", redirected.Request.URL.RequestURI())
		require.NotContains(t, redirected.Request.Header.Get("Cookie"), testToken)
		require.Equal(t, http.StatusOK, sendRequest("GET", list, "same-origin").StatusCode)

		const terminate = list + "/unknown/terminate"
		require.Equal(t, http.StatusNotFound, sendRequest("POST", terminate, "same-origin").StatusCode)
		for _, fetchSite := range []string{"same-site", "cross-site"} {
			require.Equal(t, http.StatusForbidden, sendRequest("POST", terminate, fetchSite).StatusCode, fetchSite)
		}
	})
}
