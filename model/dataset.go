package model

// A Dataset is anything with a name that SQL can read, with every default
// filled in.
type Dataset struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`

	// Source is empty for a dataset that the query engine computes from Inputs.
	Source string   `json:"source,omitempty"`
	Inputs []string `json:"inputs,omitempty"`

	Table          string      `json:"table,omitempty"` // as the source's SQL would name it
	SQL            string      `json:"sql,omitempty"`
	Where          string      `json:"where,omitempty"`
	Key            []string    `json:"key,omitempty"`
	ExcludeColumns []string    `json:"exclude_columns,omitempty"`
	Mutability     Mutability  `json:"mutability,omitempty"`
	ReadOptions    ReadOptions `json:"reading,omitzero"`

	// Fingerprint changes whenever the definition of the dataset's rows changes, including through
	// an input. A cache built under a different fingerprint is never read.
	Fingerprint string `json:"fingerprint"`

	Cache     *Cache    `json:"cache,omitempty"` // nil when it is not cached
	Placement Placement `json:"placement,omitzero"`
}

// Kind is the type of definition that declares a dataset.
type Kind string

// The kinds of dataset.
const (
	KindTable   Kind = "table"
	KindMapping Kind = "mapping"
	KindView    Kind = "view"
	KindConcept Kind = "concept"
	KindCube    Kind = "cube"
)
