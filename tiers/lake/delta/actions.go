package delta

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"github.com/larder-cache/larder/tiers/lake/format"
)

// An action is one line of a commit, or one row of a checkpoint. One field is set.
type action struct {
	CommitInfo *commitInfo `json:"commitInfo,omitempty"`
	Protocol   *protocol   `json:"protocol,omitempty"`
	MetaData   *metaData   `json:"metaData,omitempty"`
	Txn        *txn        `json:"txn,omitempty"`
	Remove     *remove     `json:"remove,omitempty"`
	Add        *add        `json:"add,omitempty"`
}

type commitInfo struct {
	Timestamp  int64  `json:"timestamp"`
	Operation  string `json:"operation"`
	EngineInfo string `json:"engineInfo"`
	// Record is stored here because, unlike a change of metaData, it does not affect readers.
	Record *format.Record `json:"larder,omitempty"`
}

type protocol struct {
	MinReaderVersion int      `json:"minReaderVersion"`
	MinWriterVersion int      `json:"minWriterVersion"`
	ReaderFeatures   []string `json:"readerFeatures,omitempty"`
	WriterFeatures   []string `json:"writerFeatures,omitempty"`
}

type metaData struct {
	ID               string     `json:"id"`
	Name             string     `json:"name"`
	Format           fileFormat `json:"format"`
	SchemaString     string     `json:"schemaString"`
	PartitionColumns []string   `json:"partitionColumns"`
	Configuration    textMap    `json:"configuration"`
	CreatedTime      int64      `json:"createdTime"`
}

type fileFormat struct {
	Provider string  `json:"provider"`
	Options  textMap `json:"options"`
}

type txn struct {
	AppID       string `json:"appId"`
	Version     int64  `json:"version"`
	LastUpdated int64  `json:"lastUpdated"`
}

type add struct {
	Path             string  `json:"path"`
	PartitionValues  textMap `json:"partitionValues"`
	Size             int64   `json:"size"`
	ModificationTime int64   `json:"modificationTime"`
	DataChange       bool    `json:"dataChange"`
	Stats            string  `json:"stats"`
	Tags             textMap `json:"tags"`

	// DeletionVector is only read, to name it in the error that rejects the table.
	DeletionVector *struct{} `json:"deletionVector,omitempty"`
}

type remove struct {
	Path                 string  `json:"path"`
	DeletionTimestamp    int64   `json:"deletionTimestamp"`
	DataChange           bool    `json:"dataChange"`
	ExtendedFileMetadata bool    `json:"extendedFileMetadata"`
	PartitionValues      textMap `json:"partitionValues"`
	Size                 int64   `json:"size"`
}

// A textMap is a map of strings, some of which may be null.
type textMap map[string]*string

// UnmarshalJSON also reads the list of pairs that represents a map in a checkpoint.
func (m *textMap) UnmarshalJSON(text []byte) error {
	if !bytes.HasPrefix(text, []byte("[")) {
		return json.Unmarshal(text, (*map[string]*string)(m))
	}
	var pairs []struct {
		Key   string
		Value *string
	}
	err := json.Unmarshal(text, &pairs)
	*m = make(textMap, len(pairs))
	for _, pair := range pairs {
		(*m)[pair.Key] = pair.Value
	}
	return err
}

func encodeActions(actions []action) ([]byte, error) {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	for _, a := range actions {
		if err := encoder.Encode(a); err != nil {
			return nil, err
		}
	}
	return lines.Bytes(), nil
}

func decodeActions(lines io.Reader) ([]action, error) {
	var actions []action
	for decoder := json.NewDecoder(lines); ; {
		var a action
		if err := decoder.Decode(&a); errors.Is(err, io.EOF) {
			return actions, nil
		} else if err != nil {
			return nil, err
		}
		actions = append(actions, a)
	}
}
