package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

const checkout = "../../.."

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestThePageIsCurrent(t *testing.T) {
	text := read(t, filepath.Join(checkout, path))
	require.True(t, page(text) == text, "%s is out of date; run make generate", path)
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages, err := filepath.Glob(filepath.Join(checkout, "docs/*.md"))
	require.NoError(t, err)
	link := regexp.MustCompile(`\]\(([^):#]+)[)#]`)
	for _, page := range append(pages, filepath.Join(checkout, "README.md")) {
		for _, match := range link.FindAllStringSubmatch(read(t, page), -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(page), match[1]))
			require.NoError(t, err, "in %s", page)
		}
	}
}
