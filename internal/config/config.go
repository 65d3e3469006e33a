// Package config reads and writes what `jgm setup` saves. The file holds
// tokens, so it lies outside JGM_DIR, which a site's collector may read.
package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
)

const (
	formatVersion = 1
	maxBytes      = 1 << 20
)

// Config is one user's saved settings. The zero value means that nothing is saved.
type Config struct {
	// Cluster replaces the scheduler's name for the cluster. Read it through ClusterName.
	Cluster string `json:"cluster,omitempty"`
	// URL is the base of an OTLP/HTTP endpoint, and Token its bearer token.
	URL   string `json:"url,omitempty"`
	Token string `json:"token,omitempty"`
	// Headers go with every request to URL.
	Headers map[string]string `json:"headers,omitempty"`
	// Signals lists which of logs, metrics and traces URL takes. Empty means all.
	Signals []string `json:"signals,omitempty"`
	// Notify lists the channels that get messages.
	Notify []string `json:"notify,omitempty"`
	// Alerts holds thresholds by name, as the user typed them. Read it through Thresholds.
	Alerts map[string]string `json:"alerts,omitempty"`
}

type file struct {
	Version int `json:"version"`
	Config
}

// Path returns the file's path: JGM_CONFIG, else jgm/config.json under
// XDG_CONFIG_HOME or ~/.config.
func Path() (string, error) {
	if path := os.Getenv("JGM_CONFIG"); path != "" {
		return filepath.Abs(path)
	}
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("no place for jgm's settings: %w; set JGM_CONFIG", err)
	}
	return filepath.Join(dir, "jgm", "config.json"), nil
}

// Load reads the saved settings. With no file, or no home, nothing is saved and
// that is no error. Beside an error it returns whatever could be read. It opens
// a file in the home directory, which blocks if that mount hangs.
func Load() (Config, error) {
	path, err := Path()
	if err != nil {
		return Config{}, nil
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Config{}, nil
	}
	if err != nil {
		return Config{}, fmt.Errorf("cannot read jgm's settings: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
	if err != nil {
		return Config{}, fmt.Errorf("cannot read jgm's settings: %w", err)
	}
	c, err := parse(data)
	if err != nil {
		return c, fmt.Errorf("%s: %w; mend the file, or remove it and run 'jgm setup' again", path, err)
	}
	return c, nil
}

func parse(data []byte) (Config, error) {
	if len(data) > maxBytes {
		return Config{}, errors.New("larger than 1 MiB")
	}
	data = bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))
	if len(bytes.TrimSpace(data)) == 0 {
		return Config{}, nil
	}
	var f file
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	err := dec.Decode(&f)
	if f.Version > formatVersion {
		return Config{}, fmt.Errorf("a newer jgm wrote it (version %d)", f.Version)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	if err == nil && dec.More() {
		err = errors.New("text follows the closing brace")
	}
	for i, typed := range f.Signals {
		if f.Signals[i] = strings.ToLower(strings.TrimSpace(typed)); !slices.Contains([]string{"logs", "metrics", "traces"}, f.Signals[i]) {
			err = cmp.Or(err, fmt.Errorf("signals: %q is none of logs, metrics and traces", typed))
		}
	}
	return f.Config, err
}

// Save replaces the file in one step, readable by its owner alone.
func (c Config) Save() error {
	path, err := Path()
	if err != nil {
		return err
	}
	var data bytes.Buffer
	enc := json.NewEncoder(&data)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	if err := enc.Encode(file{formatVersion, c}); err != nil {
		return err
	}
	if err := WritePrivate(path, data.Bytes()); err != nil {
		return fmt.Errorf("cannot save jgm's settings: %w", err)
	}
	return nil
}

// WritePrivate replaces a file in one step with one that only its owner can
// read, whatever the old one's mode.
func WritePrivate(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer f.Cleanup() //nolint:errcheck // only a leftover temporary file is at stake
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.CloseAtomicallyReplace()
}

// ClusterName returns JGM_CLUSTER, else the saved cluster, else fallback, which
// is the scheduler's own name for it.
func (c Config) ClusterName(fallback string) string {
	return cmp.Or(strings.TrimSpace(os.Getenv("JGM_CLUSTER")), c.Cluster, fallback)
}
