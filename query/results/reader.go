package results

import (
	"encoding/binary"
	"math"
)

// A Reader iterates over the rows of an entry, or of a query that is being recorded. It is not safe
// for concurrent use.
type Reader struct {
	current   Block
	blocks    []Block
	recording *Recording // nil for an entry
	values    [][]byte
}

// Reader starts at the entry's first row.
func (e *Entry) Reader() *Reader { return &Reader{blocks: e.Blocks} }

// NextBlock returns the remaining rows of the current block, which are valid until the next call.
func (r *Reader) NextBlock() (block Block, ok bool) {
	if !r.advance() {
		return Block{}, false
	}
	block, r.current = r.current, Block{}
	return block, true
}

func (r *Reader) advance() bool {
	switch {
	case r.current.Rows > 0:
	case len(r.blocks) > 0:
		r.current, r.blocks = r.blocks[0], r.blocks[1:]
	case r.recording != nil:
		r.blocks, r.current = nil, r.recording.readBlock()
	}
	return r.current.Rows > 0
}

// rowHeaderSize is the size in bytes of a DataRow's type and length.
const rowHeaderSize = 5

// Next moves to the next row, and reports whether there is one.
func (r *Reader) Next() bool {
	if !r.advance() {
		return false
	}
	count, data := binary.BigEndian.Uint16(r.current.Data[rowHeaderSize:]), r.current.Data[rowHeaderSize+2:]
	r.values = r.values[:0]
	for range count {
		size := binary.BigEndian.Uint32(data)
		if data = data[4:]; size == math.MaxUint32 {
			r.values = append(r.values, nil)
		} else {
			r.values, data = append(r.values, data[:size:size]), data[size:]
		}
	}
	r.current = Block{r.current.Rows - 1, data}
	return true
}

// Values returns the row's values, with nil for NULL. They must not be modified.
func (r *Reader) Values() [][]byte { return r.values }

// Err returns the error that stopped Next, if any.
func (r *Reader) Err() error {
	if r.recording == nil || r.current.Rows > 0 || len(r.blocks) > 0 {
		return nil
	}
	return r.recording.err
}

// Close ends a query that is still running. It is idempotent.
func (r *Reader) Close() {
	if r.current, r.blocks = (Block{}), nil; r.recording != nil {
		r.recording.end(false)
	}
}
