// Package cloud registers the s3://, gs:// and azblob:// schemes with package objects. Each reads
// its provider's standard credentials from the environment, and accepts the option endpoint.
package cloud

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"

	"cloud.google.com/go/storage"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/blob/s3blob"
	"google.golang.org/api/option"

	"github.com/larder-cache/larder/internal/objects"
)

func init() {
	for scheme, open := range map[string]func(context.Context, string, url.Values) (*blob.Bucket, error){
		s3blob.Scheme: openS3, gcsblob.Scheme: openGCS, azureblob.Scheme: openAzure,
	} {
		objects.Register(scheme, func(ctx context.Context, name string, options url.Values) (objects.Store, error) {
			opened, err := open(ctx, name, options)
			return bucket{Bucket: opened, url: scheme + "://" + name}, err
		})
	}
}

func openS3(ctx context.Context, name string, options url.Values) (*blob.Bucket, error) {
	// Otherwise the SDK logs a warning for each range, as ranges have no checksum.
	defaults := map[string]string{"response_checksum_validation": "when_required"}
	if options.Has("endpoint") {
		// Most S3-compatible servers other than Amazon's require these options.
		defaults["use_path_style"], defaults["request_checksum_calculation"] = "true", "when_required"
		defaults["region"] = cmp.Or(os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), "us-east-1")
	}
	for option, value := range defaults {
		if !options.Has(option) {
			options.Set(option, value)
		}
	}
	return new(s3blob.URLOpener).OpenBucketURL(ctx, &url.URL{Scheme: s3blob.Scheme, Host: name, RawQuery: options.Encode()})
}

func openGCS(ctx context.Context, name string, options url.Values) (*blob.Bucket, error) {
	settings := []option.ClientOption{storage.WithJSONReads()}
	for setting := range options {
		switch value := options.Get(setting); setting {
		case "endpoint":
			settings = append(settings, option.WithEndpoint(strings.TrimSuffix(value, "/")+"/storage/v1/"))
		case "anonymous":
			if value == "true" {
				settings = append(settings, option.WithoutAuthentication())
			}
		default:
			return nil, fmt.Errorf("unknown option %q; valid options are endpoint and anonymous", setting)
		}
	}
	client, err := storage.NewClient(ctx, settings...)
	if err != nil {
		return nil, err
	}
	// Every write is idempotent. By default the client retries some requests indefinitely, and
	// others never.
	client.SetRetry(storage.WithPolicy(storage.RetryAlways), storage.WithMaxAttempts(3))
	return gcsblob.OpenBucket(ctx, nil, name, &gcsblob.Options{Client: client})
}

func openAzure(ctx context.Context, name string, options url.Values) (*blob.Bucket, error) {
	if options.Has("endpoint") {
		endpoint, err := url.Parse(options.Get("endpoint"))
		if err != nil || endpoint.Host == "" {
			return nil, fmt.Errorf("endpoint %q is not a URL", options.Get("endpoint"))
		}
		options.Del("endpoint")
		options.Set("protocol", endpoint.Scheme)
		options.Set("domain", endpoint.Host)
		if account := strings.Trim(endpoint.Path, "/"); account != "" {
			options.Set("storage_account", account)
			options.Set("localemu", "true")
		} else {
			options.Set("cdn", "true") // use the host unchanged
		}
	}
	return blob.OpenBucket(ctx, (&url.URL{Scheme: azureblob.Scheme, Host: name, RawQuery: options.Encode()}).String())
}

// PublicURL returns location in the form that other engines use: without options, and with abfss://
// for Azure.
func PublicURL(location string) string {
	base, query := objects.Split(location)
	rest, ok := strings.CutPrefix(base, azureblob.Scheme+"://")
	if !ok {
		return base
	}
	options, _ := url.ParseQuery(query) // opening the bucket reports a malformed query
	account := cmp.Or(options.Get("storage_account"), azureblob.NewDefaultServiceURLOptions().AccountName)
	container, key, _ := strings.Cut(rest, "/")
	return "abfss://" + container + "@" + account + ".dfs.core.windows.net/" + key
}
