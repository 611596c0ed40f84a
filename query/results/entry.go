// Package results caches query results and live reads: the most frequently used in memory, and the
// rest on disk, where they persist across restarts. It does not interpret SQL: the caller defines
// what a key means and when an entry expires.
package results

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/translate"
)

// A Key is the digest of everything that determines an entry's rows.
type Key [sha256.Size]byte

// NewKey hashes texts. The encoding is unambiguous, so different lists give different keys.
func NewKey(texts ...string) Key {
	var all []byte
	for _, text := range texts {
		all = append(binary.AppendUvarint(all, uint64(len(text))), text...)
	}
	return sha256.Sum256(all)
}

func (k Key) String() string { return hex.EncodeToString(k[:]) }

// An Input is a dataset that an entry's rows come from.
type Input struct {
	Dataset     string
	Fingerprint string // covers everything else that its rows depend on
	Content     string // the version of its cache; empty if its source was read
}

// A Header is the metadata of an entry. It is stored with encoding/gob, so its field names, and
// those of the types in it, are part of the file format.
type Header struct {
	Key    Key
	Inputs []Input
	ReadAt time.Time // when the read of its oldest input started
	Rows   int64

	// Columns are those of a query's result.
	Columns []translate.Column
	// Shape and Decoding, if set, let other results be derived from it. They come from its plan.
	Shape    *match.Shape
	Decoding string
	// Read is set instead of those fields for rows that were read from a source.
	Read *Read
}

// A Read is the rows of a source's dataset that a filter selects.
type Read struct {
	Filter   parts.Filter
	Declared parts.Schema // as the source described the columns
	Schema   parts.Schema // with the types that were resolved during the read
	Parts    []parts.Part
}

// An Entry is a complete result. It is immutable once it is in the store.
type Entry struct {
	Header
	Blocks []Block
	Cost   time.Duration // time taken to compute it; zero once it has been loaded from disk

	reused atomic.Bool
}

// A Block is rows as the DataRow messages of PostgreSQL's protocol, with values as text.
type Block struct {
	Rows int
	Data []byte
}

// Weight estimates the bytes that the header uses in memory. A shape holds each expression a few
// times.
func (h *Header) Weight() int {
	size := 512 + 128*(len(h.Columns)+len(h.Inputs)) + len(h.Decoding)
	if h.Shape != nil {
		size += 512 + len(h.Shape.From)
		for _, column := range h.Shape.Columns {
			size += 3 * len(column.SQL)
		}
		for _, condition := range h.Shape.Where {
			size += 3 * len(condition.SQL)
		}
	}
	return size
}

// Size estimates the bytes that the entry uses in memory.
func (e *Entry) Size() int64 {
	size := e.Weight()
	for _, block := range e.Blocks {
		size += cap(block.Data)
	}
	return int64(size)
}

// shouldSpill excludes the results that are computed about as fast as a file is read.
func (e *Entry) shouldSpill() bool {
	return e.reused.Load() || e.Cost >= 5*time.Millisecond || e.Size() >= 16<<10
}
