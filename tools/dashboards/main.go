// Dashboards writes jgm's Grafana dashboards into the directory that it is given.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: dashboards DIR")
	}
	for _, b := range []*board{jobBoard(), myJobsBoard(), clusterBoard()} {
		if err := write(os.Args[1], b); err != nil {
			log.Fatal(err)
		}
	}
}

func write(dir string, b *board) error {
	built, err := b.Build()
	if err != nil {
		return fmt.Errorf("cannot build a dashboard: %w", err)
	}
	number(built.Panels)
	var text strings.Builder
	enc := json.NewEncoder(&text)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	if err := enc.Encode(built); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, *built.Uid+".json"), []byte(text.String()), 0o644)
}

// number gives panels the ids that links to them need.
func number(panels []dashboard.PanelOrRowPanel) {
	for i, p := range panels {
		if id := uint32(i + 1); p.Panel != nil {
			p.Panel.Id = &id
		} else {
			p.RowPanel.Id = id
		}
	}
}
