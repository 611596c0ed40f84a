package buckets

import (
	"sync"
	"testing"

	"github.com/fsouza/fake-gcs-server/fakestorage"

	"github.com/larder-cache/larder/testenv"
)

var gcs = sync.OnceValues(func() (endpoint string, err error) {
	server, err := fakestorage.NewServerWithOptions(fakestorage.Options{Scheme: "http", Host: "127.0.0.1"})
	if err != nil {
		return "", err
	}
	testenv.AtExit(server.Stop)
	server.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: bucketName})
	return server.URL(), nil
})

// GCS returns the URL of an empty prefix on an emulator that runs in this process.
func GCS(t testing.TB) string {
	return "gs://" + bucketName + "/" + newPrefix() + "?anonymous=true&endpoint=" + mustStart(t, gcs)
}
