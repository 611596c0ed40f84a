package files

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/bzip2"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
)

const parallelFetches = 8

// A file is a member of a batch, at a local path that DuckDB can read.
type file struct {
	name           string // relative to the source's directory, for messages
	format         string
	path           string // of its content, uncompressed and in UTF-8
	size           int64  // of the file at path
	csv            *dialect
	isArray        bool   // JSON in one array instead of lines
	normalizedPath string // the path of a copy that DuckDB reads instead, or ""
	partitions     []partitionValue

	parquet          *parquetSchema
	wideDecimalsPath string // see extractWideDecimals
}

// fetchFiles makes the batch's files locally readable, and omits empty ones.
func (b *batch) fetchFiles(ctx context.Context) (err error) {
	if b.files != nil {
		return nil
	}
	b.removeCopies()
	if b.dir, err = b.engine.CreateTempDir(); err != nil {
		return err
	}
	all := make([]*file, len(b.entries))
	group, groupContext := errgroup.WithContext(ctx)
	group.SetLimit(parallelFetches)
	for i, entry := range b.entries {
		group.Go(func() (err error) {
			all[i], err = b.fetchFile(groupContext, entry)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	files := []*file{}
	b.format = model.Parquet // of a Delta table with no files
	for _, f := range all {
		if b.format = all[0].format; f.format != b.format {
			return fault.Permanentf("%s is %s and %s is %s; name files of one format with a glob", all[0].name, b.format, f.name, f.format)
		}
		if f.size > 0 || f.format == model.Parquet {
			files = append(files, f)
		}
	}
	switch {
	case len(all) == 0:
	case len(files) == 0:
		err = fault.Permanentf("%s is empty", all[0].name)
	case b.format == model.CSV:
		err = b.checkCSVNames(files)
	case b.format == model.Parquet:
		err = b.prepareParquet(ctx, files)
	}
	if err == nil {
		b.files = files
	}
	return err
}

func (b *batch) fetchFile(ctx context.Context, entry objects.Entry) (*file, error) {
	named, _ := parseFileName(entry.Name)
	f := &file{name: entry.Name, format: cmp.Or(b.options.Format, named), path: entry.Location, size: entry.Size, partitions: parsePartitionValues(entry.Name)}
	if b.delta != nil {
		f.format, f.partitions = model.Parquet, b.delta.PartitionValues[entry.Name]
	}
	stored, err := objects.OpenRange(ctx, entry.Location, 0, -1)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fault.Permanent(err)
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = stored.Close() }()
	raw := &errorTrackingReader{ctx: ctx, from: stored}
	content, changed, err := decodeContent(bufio.NewReaderSize(raw, 64<<10), f, b.options.Encoding)
	if err == nil && (changed || !objects.IsLocal(entry.Location)) {
		err = f.copyFrom(content, b.dir)
	}
	if _, isLocalError := errors.AsType[*fs.PathError](err); raw.err != nil || isLocalError {
		return nil, cmp.Or(raw.err, err)
	}
	if err != nil {
		return nil, fault.Permanentf("%s cannot be read: %w", f.name, err)
	}
	switch {
	case f.size == 0:
	case f.format == model.CSV:
		err = b.prepareCSV(ctx, f)
	case f.format == model.JSONLines:
		f.isArray, err = startsArray(f.path)
	}
	return f, err
}

func (b *batch) prepareCSV(ctx context.Context, f *file) (err error) {
	if f.csv, err = detectDialect(f, b.options); err != nil {
		return err
	}
	if b.options.Totals == nil {
		err = f.checkTotalsRow(ctx)
	} else {
		f.csv.hasTotals = *b.options.Totals
	}
	if err == nil && (f.csv.mixedLineEndings || f.csv.hasTotals) {
		err = f.writeNormalizedCopy(ctx, b.dir)
	}
	return err
}

// decodeContent decompresses stored and converts it to UTF-8. It sets f.format if that is empty.
func decodeContent(stored *bufio.Reader, f *file, encoding string) (content io.Reader, changed bool, err error) {
	hasMagic := func(magic string) bool {
		head, _ := stored.Peek(len(magic)) // a shorter file does not match
		return string(head) == magic
	}
	content = stored
	switch {
	case hasMagic("\x1f\x8b"):
		content, err = gzip.NewReader(stored)
	case hasMagic("\x28\xb5\x2f\xfd"):
		content, err = zstd.NewReader(stored, zstd.WithDecoderConcurrency(1))
	case hasMagic("BZh") && strings.HasSuffix(strings.ToLower(f.name), ".bz2"):
		content = bzip2.NewReader(stored)
	case hasMagic("PK\x03\x04"), hasMagic("\xd0\xcf\x11\xe0"), hasMagic("\xfd7zXZ"):
		err = errors.New("it is an archive or a spreadsheet; save it as CSV, plain or compressed with gzip, zstd or bzip2")
	}
	if err != nil {
		return nil, false, err
	}
	changed, stored = content != io.Reader(stored), bufio.NewReader(content)
	if f.format == "" && hasMagic("PAR1") {
		f.format = model.Parquet
	}
	f.format = cmp.Or(f.format, model.CSV)
	// DuckDB skips a UTF-8 byte-order mark in CSV, but not in JSON.
	marked := hasMagic("\xff\xfe") || hasMagic("\xfe\xff") || hasMagic("\xef\xbb\xbf") && f.format != model.CSV
	var decoder transform.Transformer = transform.Nop
	if named, err := htmlindex.Get(encoding); err == nil && named != unicode.UTF8 {
		decoder, marked = named.NewDecoder(), true
	}
	if !marked || f.format == model.Parquet {
		return stored, changed, nil
	}
	if hasMagic("\xef\xbb\xbf") { // the UTF-8 decoder would replace invalid bytes with U+FFFD
		_, err = stored.Discard(3)
		return stored, true, err
	}
	return transform.NewReader(stored, unicode.BOMOverride(decoder)), true, nil
}

func (f *file) copyFrom(content io.Reader, dir string) error {
	local, err := os.CreateTemp(dir, "")
	if err != nil {
		return err
	}
	f.path = local.Name()
	f.size, err = io.Copy(local, content)
	return errors.Join(err, local.Close())
}

// An errorTrackingReader records I/O errors, to distinguish them from errors in a file's content.
type errorTrackingReader struct {
	ctx  context.Context
	from io.Reader
	err  error
}

func (r *errorTrackingReader) Read(p []byte) (int, error) {
	if r.err = cmp.Or(r.err, context.Cause(r.ctx)); r.err != nil {
		return 0, r.err
	}
	n, err := r.from.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

func startsArray(path string) (bool, error) {
	local, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer func() { _ = local.Close() }()
	head, err := io.ReadAll(io.LimitReader(local, 4096))
	return bytes.HasPrefix(bytes.TrimSpace(head), []byte("[")), err
}
