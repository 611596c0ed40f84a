package objects_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/objects"
)

// The SDK sends trailing checksums only over TLS.
func TestUploadsToAnS3EndpointHaveNoTrailingChecksum(t *testing.T) {
	var receivedBytes atomic.Int64
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.NotContains(t, r.Header.Get("Content-Encoding"), "aws-chunked")
		for name := range r.Header {
			assert.NotRegexp(t, "trailer|checksum", strings.ToLower(name), r.URL)
		}
		size, err := io.Copy(io.Discard, r.Body)
		assert.NoError(t, err)
		if w.Header().Set("ETag", `"1"`); r.Method == http.MethodPut {
			receivedBytes.Add(size)
		} else {
			_, _ = fmt.Fprint(w, "<Result><UploadId>1</UploadId></Result>") // starts or completes a multipart upload
		}
	}))
	t.Cleanup(server.Close)
	certificateFile := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(certificateFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_PROFILE": "", "AWS_EC2_METADATA_DISABLED": "true", "AWS_CA_BUNDLE": certificateFile,
	} {
		t.Setenv(name, value)
	}

	const multipartBytes = 20 << 20
	for _, size := range []int{10, multipartBytes} {
		require.NoError(t, objects.WriteFile(t.Context(), "s3://bucket/key?endpoint="+server.URL, make([]byte, size)))
		require.EqualValues(t, size, receivedBytes.Swap(0))
	}
}
