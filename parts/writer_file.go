package parts

import (
	"bufio"
	"context"
	"encoding/binary"
	"uuid"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/larder-cache/larder/internal/objects"
)

const magic = "PAR1"

// A columnChunk is the finished pages of one column in the open row group.
type columnChunk struct {
	pages      []byte
	rawBytes   int // before compression
	nulls      int
	encodings  map[parquet.Encoding]int32 // the page count by encoding
	dictionary dictionary
	bounds     bounds
}

func (c *columnChunk) addPage(page *pageEncoder, rows, nulls int, encoding parquet.Encoding) {
	var size int
	c.pages, size = page.appendPage(c.pages, dataPage, rows, encoding)
	c.rawBytes += size
	c.nulls += nulls
	if c.encodings == nil {
		c.encodings = map[parquet.Encoding]int32{}
	}
	c.encodings[encoding]++
}

func (c *columnChunk) reset() {
	c.dictionary.reset()
	*c = columnChunk{pages: resetBuffer(c.pages), dictionary: c.dictionary}
}

// A partFile is a part that is being written.
type partFile struct {
	path   string
	out    *objects.Writer
	buffer *bufio.Writer
	footer *metadata.FileMetaDataBuilder
	size   int64
	rows   int64
	groups int16
}

func createPart(ctx context.Context, dir string, layout *schema.Schema, compressed bool) (*partFile, error) {
	path := objects.Join(dir, uuid.New().String()+".parquet")
	out, err := objects.Create(ctx, path)
	if err != nil {
		return nil, err
	}
	codec := compress.Codecs.Uncompressed
	if compressed {
		codec = compress.Codecs.Snappy
	}
	properties := parquet.NewWriterProperties(parquet.WithCompression(codec))
	f := &partFile{
		path: path, out: out, buffer: bufio.NewWriterSize(out, 64<<10),
		footer: metadata.NewFileMetadataBuilder(layout, properties, nil),
	}
	f.write([]byte(magic))
	return f, nil
}

func (f *partFile) write(data []byte) {
	_, _ = f.buffer.Write(data) // the buffer retains an error for Flush
	f.size += int64(len(data))
}

func (f *partFile) writeGroup(rows int, columns []*ColumnWriter) error {
	group := f.footer.AppendRowGroup()
	group.SetNumRows(rows)
	for _, column := range columns {
		if err := f.writeChunk(group.NextColumnChunk(), column, rows); err != nil {
			return err
		}
		column.chunk.reset()
	}
	if err := group.Finish(0, f.groups); err != nil {
		return err
	}
	f.groups++
	f.rows += int64(rows)
	return f.buffer.Flush()
}

func (f *partFile) writeChunk(entry *metadata.ColumnChunkMetaDataBuilder, c *ColumnWriter, rows int) error {
	chunk, start := &c.chunk, f.size
	info := metadata.ChunkMetaInfo{NumValues: int64(rows), IndexPageOffset: -1, UncompressedSize: int64(chunk.rawBytes)}
	encodings := metadata.EncodingStats{DataEncodingStats: chunk.encodings}
	entries := chunk.dictionary.size()
	if entries > 0 {
		pages := &c.writer.pages
		pages.body = append(pages.body[:0], chunk.dictionary.bytes...)
		pages.addNumbers(chunk.dictionary.numbers, c.width)
		page, size := pages.appendPage(nil, dictionaryPage, entries, parquet.Encodings.Plain)
		f.write(page)
		info.DictPageOffset = start
		info.UncompressedSize += int64(size)
		encodings.DictEncodingStats = map[parquet.Encoding]int32{parquet.Encodings.Plain: 1}
	}
	info.DataPageOffset = f.size
	f.write(chunk.pages)
	info.CompressedSize = f.size - start

	statistics := metadata.EncodedStatistics{Signed: entry.Descr().SortOrder() == schema.SortSIGNED && c.width <= 8}
	statistics.SetNullCount(int64(chunk.nulls))
	low, high, bounded := chunk.bounds.encode(c)
	if bounded {
		statistics.SetMin(low).SetMax(high)
	}
	entry.SetStats(statistics)
	if bounded {
		stored := entry.Contents().MetaData.Statistics
		stored.IsMinValueExact = new(len(chunk.bounds.lowBytes) <= maxBoundBytes)
		stored.IsMaxValueExact = new(len(chunk.bounds.highBytes) <= maxBoundBytes)
	}
	return entry.Finish(info, entries > 0, false, encodings)
}

func (f *partFile) finish(durable bool) (Part, error) {
	footer, err := f.footer.Finish()
	if err != nil {
		return Part{}, err
	}
	encoded, err := footer.Serialize(context.Background())
	if err != nil {
		return Part{}, err
	}
	f.write(append(binary.LittleEndian.AppendUint32(encoded, uint32(len(encoded))), magic...))
	if err := f.buffer.Flush(); err != nil {
		return Part{}, err
	}
	if durable {
		if err := f.out.Sync(); err != nil {
			return Part{}, err
		}
	}
	return Part{Path: f.path, Rows: f.rows, Bytes: f.size}, f.out.Close()
}
