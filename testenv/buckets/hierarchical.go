package buckets

import (
	"bytes"
	"encoding/xml"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// A hierarchicalAccount is a mock of the few blob calls that larder makes, on an Azure account with a
// hierarchical namespace, which Azurite does not emulate. Writing a blob creates its directories,
// which are listed as empty blobs and can be deleted only when empty.
type hierarchicalAccount struct {
	mu          sync.Mutex
	blobs       map[string][]byte // including directories
	directories map[string]bool
}

// HierarchicalAzure returns the URL of an empty prefix on a new mock account, and sets test
// credentials in the environment.
func HierarchicalAzure(t testing.TB) string {
	t.Setenv("AZURE_STORAGE_ACCOUNT", azureAccount)
	t.Setenv("AZURE_STORAGE_KEY", "dGVzdA==")
	a := &hierarchicalAccount{blobs: map[string][]byte{}, directories: map[string]bool{}}
	server := httptest.NewServer(http.HandlerFunc(a.serveRequest))
	t.Cleanup(server.Close)
	return "azblob://" + bucketName + "/root?endpoint=" + server.URL + "/" + azureAccount
}

func (a *hierarchicalAccount) serveRequest(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the client has disconnected
	}
	reject := func(status int, code string) {
		w.Header().Set("X-Ms-Error-Code", code)
		w.WriteHeader(status)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	key := strings.TrimPrefix(r.URL.Path, "/"+azureAccount+"/"+bucketName+"/")
	content, exists := a.blobs[key]
	isChild := func(other string) bool { return strings.HasPrefix(other, key+"/") }
	switch {
	case r.URL.Query().Get("comp") == "list":
		a.writeListing(w, r.URL.Query().Get("prefix"), r.URL.Query().Get("include") == "metadata")
	case r.Method == http.MethodPut && exists && r.Header.Get("If-None-Match") == "*":
		reject(http.StatusConflict, "BlobAlreadyExists")
	case r.Method == http.MethodPut:
		a.blobs[key] = body
		for dir := path.Dir(key); dir != "."; dir = path.Dir(dir) {
			a.blobs[dir], a.directories[dir] = nil, true
		}
		w.WriteHeader(http.StatusCreated)
	case !exists:
		reject(http.StatusNotFound, "BlobNotFound")
	case r.Method == http.MethodDelete && slices.ContainsFunc(slices.Collect(maps.Keys(a.blobs)), isChild):
		reject(http.StatusConflict, "DirectoryIsNotEmpty")
	case r.Method == http.MethodDelete:
		delete(a.blobs, key)
		delete(a.directories, key)
		w.WriteHeader(http.StatusAccepted)
	default:
		if byteRange := r.Header.Get("X-Ms-Range"); byteRange != "" {
			r.Header.Set("Range", byteRange)
		}
		http.ServeContent(w, r, "", time.Now(), bytes.NewReader(content))
	}
}

func (a *hierarchicalAccount) writeListing(w io.Writer, prefix string, includeMetadata bool) {
	type item struct {
		Name        string
		Modified    string `xml:"Properties>Last-Modified"`
		Size        int    `xml:"Properties>Content-Length"`
		IsDirectory bool   `xml:"Metadata>hdi_isfolder,omitempty"`
	}
	var listing struct {
		XMLName xml.Name `xml:"EnumerationResults"`
		Items   []item   `xml:"Blobs>Blob"`
	}
	for _, key := range slices.Sorted(maps.Keys(a.blobs)) {
		if strings.HasPrefix(key, prefix) {
			listing.Items = append(listing.Items, item{key, time.Now().UTC().Format(http.TimeFormat), len(a.blobs[key]), includeMetadata && a.directories[key]})
		}
	}
	_ = xml.NewEncoder(w).Encode(listing) // the client reports a truncated response
}
