package results

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/larder-cache/larder/internal/build"
	"github.com/larder-cache/larder/parts"
)

// A manifest is the first frame of a file; one frame per block follows. Each frame has its length
// and checksum. The file is never synced, since a torn write only causes a miss.
type manifest struct {
	Build  string // another build may compute or format a different result
	Header Header
	Blocks []int // the row count of each block
}

const frameHeaderSize = 8

var (
	errUnusable = errors.New("the file is corrupt, or was written by another build")
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	// currentBuild starts with a format number, since builds without a version all report the same
	// one. Raise it when a field of Header is renamed: gob would silently drop the old field.
	currentBuild = "2 " + build.Version()
)

func writeFile(path string, h Header, blocks []Block) (*file, error) {
	f, m := &file{Header: h, name: filepath.Base(path)}, manifest{Build: currentBuild, Header: h}
	for _, block := range blocks {
		m.Blocks = append(m.Blocks, block.Rows)
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(m); err != nil {
		return f, err
	}
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return f, err
	}
	var frame []byte
	for _, block := range append([]Block{{Data: encoded.Bytes()}}, blocks...) {
		frame = binary.BigEndian.AppendUint32(frame[:0], uint32(len(block.Data)))
		frame = append(binary.BigEndian.AppendUint32(frame, crc32.Checksum(block.Data, castagnoli)), block.Data...)
		if _, err = out.Write(frame); err != nil {
			break
		}
		f.size += int64(len(frame))
	}
	return f, errors.Join(err, out.Close())
}

func readFile(path string, withRows bool) (*file, []Block, error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = in.Close() }()
	info, err := in.Stat()
	if err != nil {
		return nil, nil, err
	}
	encoded, err := readFrame(in, info.Size())
	if err != nil {
		return nil, nil, err
	}
	var m manifest
	if gob.NewDecoder(bytes.NewReader(encoded)).Decode(&m) != nil || m.Build != currentBuild {
		return nil, nil, errUnusable
	}
	f := &file{Header: m.Header, name: info.Name(), size: info.Size() + m.Header.Read.bytes()}
	if !withRows {
		return f, nil, nil
	}
	blocks := make([]Block, len(m.Blocks))
	for i, rows := range m.Blocks {
		data, err := readFrame(in, info.Size())
		if err != nil {
			return nil, nil, err
		}
		blocks[i] = Block{rows, data}
	}
	return f, blocks, nil
}

func readFrame(in io.Reader, maxSize int64) ([]byte, error) {
	var header [frameHeaderSize]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size == 0 || int64(size) > maxSize {
		return nil, errUnusable
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(in, data); err != nil {
		return nil, err
	}
	if crc32.Checksum(data, castagnoli) != binary.BigEndian.Uint32(header[4:]) {
		return nil, errUnusable
	}
	return data, nil
}

func (r *Read) bytes() (size int64) {
	if r != nil {
		for _, part := range r.Parts {
			size += part.Bytes
		}
	}
	return size
}

// linkParts hard-links the parts in list into dir, so that each owner can remove its own links.
func linkParts(list []parts.Part, resolvePath func(path string) string, dir string) ([]parts.Part, error) {
	var linked []parts.Part
	for _, part := range list {
		name := newPartName()
		if err := os.Link(resolvePath(part.Path), filepath.Join(dir, name)); err != nil {
			return linked, err
		}
		part.Path = name
		linked = append(linked, part)
	}
	return linked, nil
}
