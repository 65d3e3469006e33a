package notify

import "context"

// Store keeps the notifier's state. Get returns nil for a key that is not
// there. A Collector's storage client is one.
type Store interface {
	Get(ctx context.Context, key string) ([]byte, error)
	Set(ctx context.Context, key string, value []byte) error
	Delete(ctx context.Context, key string) error
}

// MemoryStore is a Store for one Notifier that lasts as long as the process.
type MemoryStore map[string][]byte

// Get returns the key's value.
func (s MemoryStore) Get(_ context.Context, key string) ([]byte, error) { return s[key], nil }

// Set sets the key's value.
func (s MemoryStore) Set(_ context.Context, key string, value []byte) error {
	s[key] = value
	return nil
}

// Delete removes the key.
func (s MemoryStore) Delete(_ context.Context, key string) error {
	delete(s, key)
	return nil
}
