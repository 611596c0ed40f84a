package cloud

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
	"google.golang.org/api/googleapi"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
)

// bucket implements objects.Store for every cloud provider.
type bucket struct {
	*blob.Bucket
	url string
}

func (b bucket) Create(ctx context.Context, key string, ifAbsent bool) (objects.Upload, error) {
	ctx, cancel := context.WithCancel(ctx)
	writer, err := b.NewWriter(ctx, key, &blob.WriterOptions{
		IfNotExist: ifAbsent, ContentType: "application/octet-stream", BufferSize: 8 << 20, MaxConcurrency: 2,
	})
	if err != nil {
		cancel()
		return nil, b.translateError("write", key, err)
	}
	return &upload{bucket: b, key: key, writer: writer, cancel: cancel}, nil
}

type upload struct {
	bucket
	key    string
	writer *blob.Writer
	cancel func()
}

func (u *upload) Write(p []byte) (int, error) {
	n, err := u.writer.Write(p)
	return n, u.translateError("write", u.key, err)
}

func (u *upload) Publish(bool) error {
	defer u.cancel()
	return u.translateError("write", u.key, u.writer.Close())
}

func (u *upload) Abort() {
	u.cancel()
	_ = u.writer.Close() // returns the cancellation error
}

func (b bucket) OpenRange(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	reader, err := b.NewRangeReader(ctx, key, offset, length, nil)
	if err != nil {
		return nil, b.translateError("read", key, err)
	}
	return reader, nil
}

func (b bucket) List(ctx context.Context, dir string) ([]objects.Entry, error) {
	prefix := strings.TrimPrefix(strings.TrimSuffix(dir, "/")+"/", "/")
	var entries []objects.Entry
	for listing := b.Bucket.List(&blob.ListOptions{Prefix: prefix, BeforeList: requestAzureMetadata}); ; {
		object, err := listing.Next(ctx)
		if errors.Is(err, io.EOF) {
			return entries, nil
		}
		if err != nil {
			return nil, b.translateError("list", prefix, err)
		}
		if !strings.HasSuffix(object.Key, "/") && !isAzureDirectory(object) { // some servers list directories
			entries = append(entries, objects.Entry{Name: strings.TrimPrefix(object.Key, prefix), Size: object.Size, Modified: object.ModTime})
		}
	}
}

func (b bucket) Remove(ctx context.Context, key string) error {
	if err := b.translateError("delete", key, b.Delete(ctx, key)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// translateError classifies err by HTTP status, because the drivers' own codes report an unknown
// host, a rejected request and a redirect as a missing file.
func (b bucket) translateError(verb, key string, err error) error {
	if err == nil {
		return nil
	}
	location := b.url + "/" + key
	status, code := extractStatus(err)
	switch {
	case status == http.StatusNotFound && (verb == "write" || verb == "list" || code == "NoSuchBucket" || code == "ContainerNotFound"):
		return fault.Permanentf("bucket %s does not exist; create it first", b.url)
	case status == http.StatusNotFound:
		return &fs.PathError{Op: verb, Path: location, Err: fs.ErrNotExist}
	case verb == "write" && (status == http.StatusPreconditionFailed || code == "BlobAlreadyExists"):
		return &fs.PathError{Op: verb, Path: location, Err: fs.ErrExist}
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fault.Permanentf("%s %s: %w (%s); larder needs credentials that may list, read, write and delete there",
			verb, location, fs.ErrPermission, strings.TrimSpace(fmt.Sprint(status, " ", code)))
	case status == http.StatusMovedPermanently:
		return fault.Permanentf("bucket %s is in another region; name it with ?region=", b.url)
	case status != 0:
		return fmt.Errorf("%s %s: the bucket returned HTTP status %s", verb, location, strings.TrimSpace(fmt.Sprint(status, " ", code)))
	default:
		return fmt.Errorf("%s %s: %w", verb, location, redacted{err})
	}
}

func extractStatus(err error) (status int, code string) {
	if response, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return response.StatusCode, response.ErrorCode
	}
	if response, ok := errors.AsType[*googleapi.Error](err); ok {
		return response.Code, ""
	}
	var codedError interface{ ErrorCode() string }
	if errors.As(err, &codedError) {
		code = codedError.ErrorCode()
	}
	var response interface{ HTTPStatusCode() int }
	if errors.As(err, &response) {
		return response.HTTPStatusCode(), code
	}
	if _, network := errors.AsType[net.Error](err); !network && gcerrors.Code(err) == gcerrors.NotFound {
		return http.StatusNotFound, code
	}
	return 0, code
}

// redacted removes the signature of a shared access token from the URLs in an error message.
type redacted struct{ error }

var signature = regexp.MustCompile(`\bsig=[^&"\s]+`)

func (r redacted) Error() string { return signature.ReplaceAllString(r.error.Error(), "sig=…") }
func (r redacted) Unwrap() error { return r.error }
