package results

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/larder-cache/larder/query/pg"
)

const (
	// MaxRowBytes is the maximum size of one row.
	MaxRowBytes = 1 << 30

	blockSize = 64 << 10
	// readAheadBytes is how much of a result is computed before its first row is returned, so that
	// caching it does not depend on how its client reads.
	readAheadBytes = blockSize
)

// AppendRow appends values as a DataRow. encode, if not nil, appends each value with its length
// instead of its text.
func AppendRow(out []byte, values [][]byte, encode func(out []byte, column int) ([]byte, error)) (_ []byte, err error) {
	order, start := binary.BigEndian, len(out)
	out = order.AppendUint16(append(out, 'D', 0, 0, 0, 0), uint16(len(values)))
	for i, value := range values {
		switch {
		case value == nil:
			out = order.AppendUint32(out, math.MaxUint32)
		case encode == nil:
			out = append(order.AppendUint32(out, uint32(len(value))), value...)
		default:
			if out, err = encode(out, i); err != nil {
				return nil, err
			}
		}
	}
	size := len(out) - start - 1
	if size > MaxRowBytes {
		return nil, pg.Errorf(pg.TooLarge, "a row has %d bytes, and the limit is %d", size, MaxRowBytes)
	}
	order.PutUint32(out[start+1:], uint32(size))
	return out, nil
}

// Rows is a running query.
type Rows interface {
	Next() bool
	Values() [][]byte
	Err() error
	Close()
}

// A Recording copies a query's rows into an entry as they are read, until they exceed the size
// limit.
type Recording struct {
	store         *Store
	rows          Rows   // nil once they have ended
	entry         *Entry // nil once it is abandoned
	onStored      func(*Entry)
	started       time.Time
	bufferedBytes int64
	spareBuffer   []byte
	err           error
}

// Record reads rows into an entry while it is small or has followers, and leaves the rest to the
// reader. Only a result that is read to its end is stored, and then onStored is called. rows is
// closed when it ends, or with the reader.
func (f *Flight) Record(header Header, rows Rows, onStored func(*Entry)) *Reader {
	r := &Recording{store: f.store, rows: rows, entry: &Entry{Header: header}, onStored: onStored, started: f.started}
	reader := &Reader{recording: r}
	for r.rows != nil && r.entry != nil && (r.bufferedBytes < readAheadBytes || f.hasFollowers.Load()) {
		if block := r.readBlock(); block.Rows > 0 {
			reader.blocks = append(reader.blocks, block)
		}
	}
	if r.rows == nil {
		f.entry, f.abandoned = r.entry, isCancelled(r.err)
	}
	return reader
}

// readBlock reads one block, which is empty at the end.
func (r *Recording) readBlock() Block {
	block := Block{Data: r.spareBuffer[:0]}
	if r.bufferedBytes > 0 {
		block.Data = make([]byte, 0, blockSize+blockSize/8)
	}
	more := r.rows != nil
	for more && len(block.Data) < blockSize {
		if more = r.rows.Next(); !more {
			r.err = r.rows.Err()
		} else if data, err := AppendRow(block.Data, r.rows.Values(), nil); err != nil {
			r.err, more = err, false
		} else {
			block = Block{block.Rows + 1, data}
		}
	}
	switch {
	case r.entry == nil:
		r.spareBuffer = block.Data
	case block.Rows > 0:
		r.appendBlock(block, more)
	}
	if !more {
		r.end(r.err == nil)
	}
	return block
}

func (r *Recording) appendBlock(block Block, full bool) {
	if !full {
		block.Data = slices.Clone(block.Data)
	}
	size := int64(cap(block.Data))
	r.bufferedBytes += size
	r.entry.Rows, r.entry.Blocks = r.entry.Rows+int64(block.Rows), append(r.entry.Blocks, block)
	if totalBytes := r.store.recordingBytes.Add(size); r.bufferedBytes > r.store.maxWeight.Load() || totalBytes > r.store.inFlightLimit.Load() {
		r.entry = nil
		r.release()
	}
}

func (r *Recording) release() {
	r.store.recordingBytes.Add(-r.bufferedBytes)
	r.bufferedBytes = 0
}

func (r *Recording) end(complete bool) {
	if r.rows == nil {
		return
	}
	r.rows.Close()
	r.rows = nil
	r.release()
	if r.entry != nil && complete {
		if r.entry.Cost = time.Since(r.started); r.store.put(r.entry) {
			r.onStored(r.entry)
			return
		}
	}
	r.entry = nil
}
