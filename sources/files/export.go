package files

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// volatileCondition matches a condition that may select different rows of the same files on each
// run.
var volatileCondition = regexp.MustCompile(`(?i)\b(current_(date|time|timestamp|local\w+)|localtime(stamp)?)\b|\b(now|today|age|ago|random|uuid\w*|gen_random_uuid|get_current_\w+|transaction_timestamp)\s*\(`)

// exportParts writes rows as parts. An unfiltered read of large files computes its digest from the
// files' bytes, which is much faster than reading the parts back.
func (b *batch) exportParts(ctx context.Context, q sources.Query, rows string, target parts.Target) ([]parts.Part, error) {
	target.NoDigest = totalSize(b.entries) > smallBytes && q.Filter.IsZero() && q.Keys == nil && q.Limit == 0 && q.Where == ""
	var digest uint64
	var hashErr error
	var hashing sync.WaitGroup
	if target.NoDigest {
		hashing.Go(func() { digest, hashErr = b.computeDigest(ctx) })
	}
	written, err := b.engine.Export(ctx, rows, target)
	hashing.Wait()
	// Without a digest, the next read only cannot be detected as unchanged.
	if target.NoDigest && hashErr == nil && len(written) > 0 {
		for i := range written {
			written[i].Digest = 1 // since zero means unknown
		}
		written[0].Digest += digest - uint64(len(written))
	}
	return written, err
}

func (b *batch) computeDigest(ctx context.Context) (uint64, error) {
	hash := xxh3.New()
	encoder := json.NewEncoder(hash)
	if err := errors.Join(encoder.Encode(b.options), encoder.Encode(b.delta)); err != nil {
		return 0, err
	}
	for _, f := range b.files {
		_, _ = fmt.Fprintf(hash, "%d %q %d\n", parserVersion, f.partitions, f.size)
		local, err := os.Open(f.path)
		if err != nil {
			return 0, err
		}
		_, err = io.Copy(hash, &errorTrackingReader{ctx: ctx, from: local})
		if err = errors.Join(err, local.Close()); err != nil {
			return 0, err
		}
	}
	return hash.Sum64(), nil
}
