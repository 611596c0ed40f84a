// Package footer reads the footer of a Parquet file, which holds the byte ranges and the min/max
// statistics of its columns.
package footer

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
)

const (
	magic           = "PAR1"
	trailerSize     = 8        // the footer length and the magic number
	initialReadSize = 16 << 10 // covers most footers in one request
)

// A Footer holds a file's metadata and, in Tail, the trailing bytes read to parse it.
type Footer struct {
	*metadata.FileMetaData
	Tail []byte
}

// Read reads the footer of the file at location, which is size bytes long.
func Read(ctx context.Context, location string, size int64) (Footer, error) {
	newCorruptError := func() error {
		return fault.Permanentf("%s is not a complete Parquet file", objects.StripOptions(location))
	}
	if size < int64(len(magic))+trailerSize {
		return Footer{}, newCorruptError()
	}
	tail := make([]byte, min(size, initialReadSize))
	if err := objects.ReadAt(ctx, location, tail, size-int64(len(tail))); err != nil {
		return Footer{}, err
	}
	trailer := tail[len(tail)-trailerSize:]
	length := int64(binary.LittleEndian.Uint32(trailer)) + trailerSize
	if string(trailer[4:]) != magic || length > size {
		return Footer{}, newCorruptError()
	}
	if missing := length - int64(len(tail)); missing > 0 {
		start := make([]byte, missing)
		if err := objects.ReadAt(ctx, location, start, size-length); err != nil {
			return Footer{}, err
		}
		tail = slices.Concat(start, tail)
	}
	meta, err := metadata.NewFileMetaData(tail[int64(len(tail))-length:len(tail)-trailerSize], nil)
	if err != nil {
		return Footer{}, newCorruptError()
	}
	return Footer{FileMetaData: meta, Tail: tail}, nil
}

// A Range is a contiguous byte range of a file.
type Range struct{ Offset, Length int64 }

// Ranges maps each column name to all byte ranges that a reader of that column may access.
func (f Footer) Ranges() map[string][]Range {
	ranges := map[string][]Range{}
	for _, group := range f.RowGroups {
		for _, chunk := range group.Columns {
			column := chunk.MetaData
			if column == nil || len(column.PathInSchema) == 0 {
				continue
			}
			start := column.DataPageOffset
			if dictionary := column.GetDictionaryPageOffset(); dictionary > 0 && (dictionary < start || start == 0) {
				start = dictionary
			}
			for _, r := range []Range{
				{start, column.TotalCompressedSize},
				{column.GetBloomFilterOffset(), int64(column.GetBloomFilterLength())},
				{chunk.GetColumnIndexOffset(), int64(chunk.GetColumnIndexLength())},
				{chunk.GetOffsetIndexOffset(), int64(chunk.GetOffsetIndexLength())},
			} {
				if r.Length > 0 {
					ranges[column.PathInSchema[0]] = append(ranges[column.PathInSchema[0]], r)
				}
			}
		}
	}
	return ranges
}
