package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	for path, want := range outputs() {
		got, err := os.ReadFile(filepath.Join("../..", path))
		require.NoError(t, err)
		require.True(t, string(want) == string(got), "%s is out of date; run make generate", path)
	}
}
