package model

import "time"

// A Cache defines the tier that stores a dataset and how it is refreshed.
type Cache struct {
	None bool `json:"none,omitempty" yaml:"-"` // written `cache: none`

	Tier      Tier   `json:"tier,omitempty"`
	Format    Format `json:"format,omitempty"`
	Database  string `json:"database,omitempty"` // the source that stores a database tier table
	Node      string `json:"node,omitempty"`     // the serving node that stores a memory or ssd cache
	PartCount int    `json:"part_count,omitempty"`

	Refresh   Strategy    `json:"refresh,omitempty"`
	Watermark string      `json:"watermark,omitempty"`
	Lookback  *Duration   `json:"lookback,omitempty"`
	Partition []Partition `json:"partition,omitempty"`
	Timezone  string      `json:"timezone,omitempty"`
	Window    Duration    `json:"window,omitempty"`
	Split     *Split      `json:"split,omitempty"`

	Schedule     Schedule `json:"schedule,omitempty"`
	Validate     Schedule `json:"validate,omitempty"`
	Retry        *Retry   `json:"retry,omitempty"`
	AlertAfter   Duration `json:"alert_after,omitempty"`
	MaxStaleness Duration `json:"max_staleness,omitempty"`
	UncacheAfter Duration `json:"uncache_after,omitempty"`
}

// A Tier is the kind of storage that a cache uses.
type Tier string

// The tiers.
const (
	Database Tier = "database"
	Lake     Tier = "lake"
	SSD      Tier = "ssd"
	Memory   Tier = "memory"
)

// A Format is the table format of a lake or ssd cache.
type Format string

// The formats.
const (
	Iceberg Format = "iceberg"
	Delta   Format = "delta"
)

// A Placement identifies a cache's storage. A cache is moved when the placement in its definition
// differs from its current one.
type Placement struct {
	Tier     Tier   `json:"tier"`
	Format   Format `json:"format,omitempty"`
	Root     string `json:"root,omitempty"`     // lake and ssd: a directory or bucket URL; empty for the data directory
	Catalog  string `json:"catalog,omitempty"`  // an external Iceberg catalog
	Database string `json:"database,omitempty"` // the source that stores a database tier table
	Node     string `json:"node,omitempty"`     // memory and ssd; empty on DefaultNode
}

// A Strategy decides what a refresh changes.
type Strategy string

// The strategies.
const (
	Full       Strategy = "full"
	Partitions Strategy = "partitions"
	CDC        Strategy = "cdc"
)

// A Partition divides rows by one column.
type Partition struct {
	Column string `json:"column"`
	By     Grain  `json:"by"`
}

// A Grain is the size of a partition.
type Grain string

// The grains.
const (
	ByHour  Grain = "hour"
	ByDay   Grain = "day"
	ByMonth Grain = "month"
	ByYear  Grain = "year"
	ByValue Grain = "value"
)

// A Split divides a full load into chunks by a column. From or Values declare the chunks; with
// neither, the source is queried for them.
type Split struct {
	Column string   `json:"column,omitempty"` // default: the first partition column, else the watermark
	By     Grain    `json:"by,omitempty"`
	From   string   `json:"from,omitempty"`
	To     string   `json:"to,omitempty"`
	Values []string `json:"values,omitempty"`
}

// Retry is the retry policy of a run after a transient error.
type Retry struct {
	Count    int      `json:"count"`
	Interval Duration `json:"interval"`
}

// A Schedule is hourly to yearly, "every 10s", a cron line, upstream or none.
type Schedule string

// A Duration uses Go's duration syntax, extended with days (d) and weeks (w).
type Duration time.Duration

// A Size is a number of bytes, written as 512MB or 8GiB.
type Size int64
