package wire

import "encoding/binary"

// A Type is the wire type of a column's values.
type Type byte

// The types that are not sent as byte strings, or that must be distinguished from them.
const (
	Tiny      Type = 1
	Short     Type = 2
	Long      Type = 3
	Float     Type = 4
	Double    Type = 5
	Null      Type = 6
	Timestamp Type = 7
	LongLong  Type = 8
	Int24     Type = 9
	Date      Type = 10
	Time      Type = 11
	DateTime  Type = 12
	Year      Type = 13
	Bit       Type = 16
	JSON      Type = 245
	Decimal   Type = 246
	Geometry  Type = 255
)

// fixedSizes holds the size of each type whose values have no length prefix.
var fixedSizes = [256]uint8{Tiny: 1, Short: 2, Year: 2, Long: 4, Int24: 4, Float: 4, LongLong: 8, Double: 8}

// A Field is a column of a result.
type Field struct {
	Name      string
	Type      Type
	Length    int // in bits for Bit; for Decimal, in characters with sign and point
	Scale     int
	Unsigned  bool
	Binary    bool // not text in any character set
	HasLabels bool // an enum or a set
}

func (c *Conn) readFields(count int) ([]Field, error) {
	fields := make([]Field, count)
	for i := range fields {
		payload, err := c.receive()
		if err != nil {
			return nil, err
		}
		if !fields[i].parse(payload) {
			return nil, errMalformed
		}
	}
	if c.sendsEOF {
		if _, err := c.receive(); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

func (f *Field) parse(payload []byte) (ok bool) {
	const name, fixed = 4, 6 // indexes in: catalog, schema, two table names, two column names, fixed-length fields
	const binaryCharset, unsignedFlag, enumOrSetFlags = 63, 32, 0x100 | 0x800
	var strings [fixed + 1][]byte
	for i := range strings {
		if strings[i], payload, ok = cutString(payload); !ok {
			return false
		}
	}
	fixedFields := strings[fixed]
	if len(fixedFields) < 10 {
		return false
	}
	*f = Field{
		Name:      string(strings[name]),
		Binary:    binary.LittleEndian.Uint16(fixedFields) == binaryCharset,
		Length:    int(binary.LittleEndian.Uint32(fixedFields[2:])),
		Type:      Type(fixedFields[6]),
		Unsigned:  fixedFields[7]&unsignedFlag != 0,
		Scale:     int(fixedFields[9]),
		HasLabels: binary.LittleEndian.Uint16(fixedFields[7:])&enumOrSetFlags != 0,
	}
	return true
}

func (c *Conn) readRows(fields []Field, row RowFunc) error {
	const reservedBits = 2 // at the start of the NULL bitmap
	sizes, values := make([]int, len(fields)), make([][]byte, len(fields))
	for i, field := range fields {
		sizes[i] = int(fixedSizes[field.Type])
	}
	start := 1 + (len(fields)+reservedBits+7)/8
	for {
		payload, err := c.receive()
		switch {
		case err != nil:
			return err
		case payload[0] == headerEnd:
			return nil
		case payload[0] != headerOK || len(payload) < start:
			return errMalformed
		}
		nulls, data := payload[1:start], payload[start:]
		for i, size := range sizes {
			bit := uint(i + reservedBits)
			switch {
			case nulls[bit/8]&(1<<(bit%8)) != 0:
				values[i] = nil
			case size > 0 && size <= len(data):
				values[i], data = data[:size], data[size:]
			case size > 0 || len(data) == 0:
				return errMalformed
			case data[0] < 0xfb && int(data[0]) < len(data):
				end := 1 + int(data[0])
				values[i], data = data[1:end], data[end:]
			default:
				var ok bool
				if values[i], data, ok = cutString(data); !ok {
					return errMalformed
				}
			}
		}
		if len(data) > 0 {
			return errMalformed
		}
		if err := row(payload, values); err != nil {
			return err
		}
	}
}
