package results

import (
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
)

const (
	// MaxResultBytes is the maximum size of a cached result.
	MaxResultBytes = 64 << 20
	// maxInFlightBytes bounds the results that are being recorded, and those queued for disk.
	maxInFlightBytes = 4 * MaxResultBytes
	// maxEntries bounds the work of the garbage collector when results are tiny.
	maxEntries = 20_000
	// closeTimeout is how long Close continues to write results.
	closeTimeout = 2 * time.Second
	// minSavedOnClose is how many entries Close writes regardless of their cost and size.
	minSavedOnClose = 256
)

// A Store is safe for concurrent use. It caches nothing until SetLimits is called.
type Store struct {
	memory  *otter.Cache[Key, *Entry]
	disk    *diskStore
	flights sync.Map // *Flight by key

	minWeight, maxWeight atomic.Int64 // the bounds of an entry's weight
	recordingBytes       atomic.Int64
	inFlightLimit        atomic.Int64 // maxInFlightBytes, reduced for a low memory limit

	// clearMu is read-locked to store an entry, so that no entry started before Clear survives it.
	clearMu   sync.RWMutex
	clearedAt time.Time

	spillQueueMu    sync.Mutex
	spillQueue      map[Key]*Entry
	spillQueueBytes int64
	spillMu         sync.Mutex
}

// SyncExecutor makes a cache evict before Set returns, and avoids a goroutine for each write.
func SyncExecutor(work func()) { work() }

func clampWeight(size, minWeight int64) uint32 {
	return uint32(min(max(size, minWeight, 1), math.MaxUint32))
}

// Open returns a store over dir, which may contain the entries of an earlier store.
func Open(dir string) *Store {
	s := &Store{disk: openDiskStore(dir), spillQueue: map[Key]*Entry{}}
	s.memory = otter.Must(&otter.Options[Key, *Entry]{
		MaximumWeight:   1,
		InitialCapacity: maxEntries, // otherwise uses would be counted only once the cache is half full
		Weigher:         func(_ Key, e *Entry) uint32 { return clampWeight(e.Size(), s.minWeight.Load()) },
		Executor:        SyncExecutor,
		OnDeletion: func(event otter.DeletionEvent[Key, *Entry]) {
			if event.WasEvicted() && event.Value.shouldSpill() {
				s.enqueueSpill(event.Value)
			}
		},
	})
	return s
}

// SetLimits sets the bytes that entries may use in memory and on disk.
func (s *Store) SetLimits(memory, disk int64) {
	s.minWeight.Store(memory / maxEntries)
	s.maxWeight.Store(min(MaxResultBytes, max(memory, disk)/4))
	s.inFlightLimit.Store(min(maxInFlightBytes, max(memory, MaxResultBytes)))
	s.disk.setLimit(disk)
	s.memory.SetMaximum(uint64(memory))
}

// Get returns the entry for key if it is in memory, or nil.
func (s *Store) Get(key Key) *Entry {
	e, ok := s.memory.GetIfPresent(key)
	if ok && !e.reused.Load() {
		e.reused.Store(true)
	}
	return e
}

// Load returns the entry for key from memory or from disk, or nil.
func (s *Store) Load(key Key) *Entry {
	if e := s.Get(key); e != nil {
		return e
	}
	e := s.findInSpillQueue(key)
	if e == nil {
		e = s.disk.load(key)
	}
	if e == nil || !s.put(e) {
		return nil
	}
	e.reused.Store(true)
	return e
}

// Peek returns the header of the entry for key, or nil. It is not counted as a use.
func (s *Store) Peek(key Key) *Header {
	if found, ok := s.memory.GetEntryQuietly(key); ok {
		return &found.Value.Header
	}
	if e := s.findInSpillQueue(key); e != nil {
		return &e.Header
	}
	return s.disk.peek(key)
}

// ListOnDisk lists the entries that are on disk.
func (s *Store) ListOnDisk() (headers []*Header) {
	for f := range s.disk.files.Values() {
		headers = append(headers, &f.Header)
	}
	return headers
}

func (s *Store) put(e *Entry) bool {
	return s.runUnlessCleared(&e.Header, func() { s.memory.Set(e.Key, e) })
}

func (s *Store) runUnlessCleared(h *Header, store func()) bool {
	s.clearMu.RLock()
	defer s.clearMu.RUnlock()
	if h.ReadAt.Before(s.clearedAt) {
		return false
	}
	store()
	return true
}

func (s *Store) findInSpillQueue(key Key) *Entry {
	s.spillQueueMu.Lock()
	defer s.spillQueueMu.Unlock()
	return s.spillQueue[key]
}

// enqueueSpill queues e to be written to disk, unless the queue is full.
func (s *Store) enqueueSpill(e *Entry) {
	s.spillQueueMu.Lock()
	defer s.spillQueueMu.Unlock()
	if s.spillQueue[e.Key] != nil || s.spillQueueBytes+e.Size() > s.inFlightLimit.Load() || !s.disk.shouldSave(&e.Header) {
		return
	}
	s.spillQueue[e.Key], s.spillQueueBytes = e, s.spillQueueBytes+e.Size()
	if len(s.spillQueue) == 1 {
		go s.spill()
	}
}

func (s *Store) spill() {
	s.spillMu.Lock()
	defer s.spillMu.Unlock()
	for e := s.dequeueSpill(nil); e != nil; e = s.dequeueSpill(e) {
		s.save(e)
	}
}

func (s *Store) dequeueSpill(done *Entry) *Entry {
	s.spillQueueMu.Lock()
	defer s.spillQueueMu.Unlock()
	if done != nil {
		delete(s.spillQueue, done.Key)
		s.spillQueueBytes -= done.Size()
	}
	for _, e := range s.spillQueue {
		return e
	}
	return nil
}

func (s *Store) save(e *Entry) {
	s.runUnlessCleared(&e.Header, func() {
		if err := s.disk.save(e.Header, e.Blocks); err != nil {
			slog.Warn("a result was not saved to disk", "error", err)
		}
	})
}

// CollectGarbage removes the entries for which isObsolete is true, and copies to disk those that
// were slow to compute, so that they survive a crash.
func (s *Store) CollectGarbage(isObsolete func(*Header) bool) {
	const minSlowCost = 100 * time.Millisecond
	for key, e := range s.memory.All() {
		if isObsolete(&e.Header) {
			s.memory.Invalidate(key)
		} else if e.Cost >= minSlowCost {
			s.enqueueSpill(e)
		}
	}
	s.spill()
	s.disk.removeIf(isObsolete)
	s.disk.writeReadManifests()
}

// Clear removes every entry, including those that are being computed, and returns their number.
func (s *Store) Clear() int {
	s.clearMu.Lock()
	defer s.clearMu.Unlock()
	s.clearedAt = time.Now()
	keys := map[Key]bool{}
	for key := range s.memory.Keys() {
		keys[key] = true
	}
	s.memory.InvalidateAll()
	s.disk.removeIf(func(h *Header) bool {
		keys[h.Key] = true
		return true
	})
	return len(keys)
}

// Usage is the bytes accounted to entries, which for a tiny entry is more than its size.
type Usage struct{ Memory, Disk int64 }

// Usage returns the bytes in use.
func (s *Store) Usage() Usage {
	return Usage{int64(s.memory.WeightedSize()), int64(s.disk.files.WeightedSize()) * diskBlockSize}
}

// Close writes the entries to disk, the most used first, for at most closeTimeout.
func (s *Store) Close() {
	s.spill()
	var hottest []*Entry
	for found := range s.memory.Hottest() {
		hottest = append(hottest, found.Value)
	}
	deadline := time.Now().Add(closeTimeout)
	for i, e := range hottest[:min(len(hottest), maxFiles/2)] {
		if (i < minSavedOnClose || e.shouldSpill()) && time.Now().Before(deadline) {
			s.save(e)
		}
	}
	s.disk.writeReadManifests()
	s.disk.close()
}
