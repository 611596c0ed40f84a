package mysql

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestIsASCIIChecksExactlyTheBytesOfTheValue(t *testing.T) {
	for length := range 30 {
		row := append(bytes.Repeat([]byte{'a'}, length), bytes.Repeat([]byte{0xff}, 8)...)
		require.True(t, isASCII(row[:length]), length)
		for at := range length {
			row[at] = 0x80
			require.False(t, isASCII(row[:length]), "byte %d of %d", at, length)
			require.False(t, isASCII(row[:length:length]), "byte %d of %d", at, length)
			row[at] = 'a'
		}
	}
}
