package collate

import (
	"errors"
	"reflect"
	"sync"
	"unsafe"

	duck "github.com/duckdb/duckdb-go-bindings"
)

// An output is a function's result vector, in DuckDB's own memory. The driver's writer needs two C
// calls for each value, and cannot write a blob.
type output struct {
	handle         duck.Vector
	data, validity unsafe.Pointer
}

func openOutput(c chunk) (o output, err error) {
	vector := reflect.ValueOf(c.GetResultVector()).FieldByName("v")
	if vector.Kind() == reflect.Pointer {
		vector = vector.Elem().FieldByName("vec")
	}
	if !vector.IsValid() || vector.Type() != reflect.TypeFor[duck.Vector]() {
		return o, errors.New("this release of the DuckDB driver has no field v.vec of type duck.Vector")
	}
	o.handle.Ptr = vector.FieldByName("Ptr").UnsafePointer()
	duck.VectorEnsureValidityWritable(o.handle)
	o.data, o.validity = duck.VectorGetData(o.handle), duck.VectorGetValidity(o.handle)
	return o, nil
}

func getElement[T any](array unsafe.Pointer, index int) *T {
	var element T
	return (*T)(unsafe.Add(array, uintptr(index)*unsafe.Sizeof(element)))
}

// setValid records whether row is not NULL, and returns isValid.
func (o output) setValid(row int, isValid bool) bool {
	word, bit := getElement[uint64](o.validity, row/64), uint64(1)<<(row%64)
	if *word |= bit; !isValid {
		*word &^= bit
	}
	return isValid
}

// The two layouts of duckdb_string_t.
type (
	inlineString struct {
		length uint32
		bytes  [maxInlineBytes]byte
	}
	heapString struct {
		length  uint32
		prefix  [4]byte
		address uintptr
	}
)

const (
	maxInlineBytes = 12
	// batchBytes is the size at which buffered values are copied to DuckDB.
	batchBytes = 256 << 10
)

var bufferPool = sync.Pool{New: func() any { return new(make([]byte, 0, 2*batchBytes)) }}

// writeStrings sets the result of each row whose text is not NULL to what appendValue appends.
func writeStrings(c chunk, appendValue func(buffer []byte, row int, text string) []byte) error {
	o, err := openOutput(c)
	if err != nil {
		return err
	}
	pooled := bufferPool.Get().(*[]byte)
	defer bufferPool.Put(pooled)
	buffer, batchStart := *pooled, 0
	for row := range c.texts.Len() {
		start := len(buffer)
		if text, isNotNull := c.text(row); o.setValid(row, isNotNull) {
			buffer = appendValue(buffer, row, text)
		}
		if value := buffer[start:]; len(value) <= maxInlineBytes {
			inline := getElement[inlineString](o.data, row)
			*inline = inlineString{length: uint32(len(value))}
			copy(inline.bytes[:], value)
			buffer = buffer[:start]
		} else {
			*getElement[heapString](o.data, row) = heapString{uint32(len(value)), [4]byte(value), uintptr(start)}
		}
		if len(buffer) >= batchBytes || row == c.texts.Len()-1 {
			o.storeBatch(batchStart, row+1, buffer)
			buffer, batchStart = buffer[:0], row+1
		}
	}
	return nil
}

// storeBatch copies buffer to the vector's heap, and converts the offsets into buffer that the rows
// from start to end hold to addresses.
func (o output) storeBatch(start, end int, buffer []byte) {
	if len(buffer) == 0 {
		return
	}
	first := getElement[heapString](o.data, start)
	saved := *first
	duck.UnsafeVectorAssignStringElementLen(o.handle, duck.IdxT(start), buffer)
	base := first.address
	*first = saved
	for row := start; row < end; row++ {
		if value := getElement[heapString](o.data, row); value.length > maxInlineBytes {
			value.address += base
		}
	}
}
