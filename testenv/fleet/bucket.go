package fleet

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/testenv/buckets"
)

// A Bucket is a fleet's object storage.
type Bucket struct {
	// Lake and Staging are the URLs of two empty prefixes.
	Lake, Staging string

	relay  *httptest.Server
	faults atomic.Pointer[BucketFaults]
}

// BucketFaults configures the faults injected into a relayed bucket's requests.
type BucketFaults struct {
	// RejectRate is the fraction of requests that get status 503. DropRate is the fraction that is
	// executed and then has its connection closed without a response.
	RejectRate, DropRate float64
	Delay                time.Duration
}

// SetFaults applies faults to all subsequent requests.
func (b *Bucket) SetFaults(faults BucketFaults) { b.faults.Store(&faults) }

func startBucket(relayed bool) (*Bucket, error) {
	seaweed, err := buckets.StartSeaweed()
	if err != nil {
		return nil, err
	}
	b := &Bucket{}
	if relayed {
		server, err := url.Parse(seaweed.S3)
		if err != nil {
			return nil, err
		}
		b.SetFaults(BucketFaults{})
		b.relay = httptest.NewServer(b.newFaultyProxy(server))
		seaweed.S3 = b.relay.URL
	}
	b.Lake, b.Staging = seaweed.Root(), seaweed.Root()
	return b, nil
}

func (b *Bucket) newFaultyProxy(server *url.URL) http.HandlerFunc {
	proxy := &httputil.ReverseProxy{
		Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = server.Scheme, server.Host // The Host header and the query are signed, so they must not change.
		},
		ModifyResponse: func(*http.Response) error {
			if rand.Float64() < b.faults.Load().DropRate {
				return errors.New("injected fault: response dropped")
			}
			return nil
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:     slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
	}
	return func(w http.ResponseWriter, r *http.Request) {
		faults := b.faults.Load()
		time.Sleep(faults.Delay)
		if rand.Float64() < faults.RejectRate {
			http.Error(w, "<Error><Code>ServiceUnavailable</Code></Error>", http.StatusServiceUnavailable)
			return
		}
		proxy.ServeHTTP(w, r)
	}
}

func (b *Bucket) close() {
	if b.relay != nil {
		b.relay.Close()
	}
}
