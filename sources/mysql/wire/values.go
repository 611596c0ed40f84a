package wire

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Uint reads a value of an unsigned integer type.
func Uint(value []byte) uint64 {
	switch len(value) {
	case 1:
		return uint64(value[0])
	case 2:
		return uint64(binary.LittleEndian.Uint16(value))
	case 4:
		return uint64(binary.LittleEndian.Uint32(value))
	default:
		return binary.LittleEndian.Uint64(value)
	}
}

// Int reads a value of a signed integer type.
func Int(value []byte) int64 {
	unused := uint(64-8*len(value)) % 64
	return int64(Uint(value)<<unused) >> unused
}

// A DateTimeValue is a value of a Date, DateTime or Timestamp. It may be an invalid date.
type DateTimeValue struct {
	Year, Month, Day int
	Micros           int64 // since midnight
}

// ParseDateTime decodes value, from which the server omits trailing zero fields.
func ParseDateTime(value []byte) DateTimeValue {
	if len(value) < 4 {
		return DateTimeValue{}
	}
	return DateTimeValue{int(binary.LittleEndian.Uint16(value)), int(value[2]), int(value[3]), micros(value[4:])}
}

func micros(clock []byte) (sinceMidnight int64) {
	if len(clock) >= 3 {
		sinceMidnight = (int64(clock[0])*3600 + int64(clock[1])*60 + int64(clock[2])) * 1e6
	}
	if len(clock) >= 7 {
		sinceMidnight += int64(binary.LittleEndian.Uint32(clock[3:]))
	}
	return sinceMidnight
}

var daysInMonth = [...]int{1: 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}

// Days returns the number of days since 1970. It reports false for a date such as 0000-00-00.
func (m DateTimeValue) Days() (int64, bool) {
	if m.Month < 1 || m.Month > 12 || m.Day < 1 {
		return 0, false
	}
	if m.Day > daysInMonth[m.Month] {
		leap := m.Year%4 == 0 && (m.Year%100 != 0 || m.Year%400 == 0)
		if !leap || m.Month != 2 || m.Day != 29 {
			return 0, false
		}
	}
	// Years that start in March end with their leap day. Adding one whole cycle of 400 years
	// prevents a negative result for the year 0.
	const daysTo1970 = 719468 + 146097
	year, month := uint(m.Year+400), uint(m.Month+9)
	if month >= 12 {
		month -= 12
	} else {
		year--
	}
	return int64(365*year+year/4-year/100+year/400+(153*month+2)/5) + int64(m.Day-1) - daysTo1970, true
}

// AppendTime writes a value of Time, which spans ±838 hours, as PostgreSQL prints an interval.
func AppendTime(text, value []byte) []byte {
	if len(value) < 8 {
		return appendTimeOfDay(text, 0)
	}
	if value[0] != 0 {
		text = append(text, '-')
	}
	return appendTimeOfDay(text, int64(binary.LittleEndian.Uint32(value[1:]))*24*3600*1e6+micros(value[5:]))
}

func appendTimeOfDay(text []byte, micros int64) []byte {
	seconds := micros / 1e6
	for i, part := range [3]int64{seconds / 3600, seconds / 60 % 60, seconds % 60} {
		if i > 0 {
			text = append(text, ':')
		}
		if part < 10 {
			text = append(text, '0')
		}
		text = strconv.AppendInt(text, part, 10)
	}
	if micros %= 1e6; micros > 0 {
		text = append(text, '.')
	}
	for unit := int64(1e5); micros > 0; micros, unit = micros%unit, unit/10 {
		text = append(text, byte('0'+micros/unit))
	}
	return text
}

// Text formats a non-NULL value as MySQL would, but with no trailing zeros in a time.
func (f Field) Text(value []byte) string {
	switch f.Type {
	case Tiny, Short, Long, Int24, LongLong, Year:
		if f.Unsigned {
			return strconv.FormatUint(Uint(value), 10)
		}
		return strconv.FormatInt(Int(value), 10)
	case Float:
		return strconv.FormatFloat(float64(math.Float32frombits(uint32(Uint(value)))), 'g', -1, 32)
	case Double:
		return strconv.FormatFloat(math.Float64frombits(Uint(value)), 'g', -1, 64)
	case Time:
		return string(AppendTime(nil, value))
	case Date, DateTime, Timestamp:
		m := ParseDateTime(value)
		day := fmt.Sprintf("%04d-%02d-%02d", m.Year, m.Month, m.Day)
		if f.Type == Date {
			return day
		}
		return string(appendTimeOfDay([]byte(day+" "), m.Micros))
	case Decimal:
		if text := strings.TrimLeft(string(value), "0"); text != "" && text[0] != '.' {
			return text
		}
		return "0" + strings.TrimLeft(string(value), "0") // ZEROFILL pads it
	default:
		return string(value)
	}
}
