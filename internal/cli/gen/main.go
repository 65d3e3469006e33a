// Command gen rewrites the list of commands and flags in docs/commands.md.
// `make generate` runs it.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jobgpumonitor/jgm/internal/cli"
)

const (
	path = "docs/commands.md"
	mark = "<!-- `make generate` writes what follows from the commands' own help. -->\n"
)

func main() {
	old, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, []byte(page(string(old))), 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// page keeps what stands before the mark.
func page(old string) string {
	var b strings.Builder
	head, _, _ := strings.Cut(old, mark)
	b.WriteString(head + mark)
	root := cli.Root()
	for _, group := range root.Groups() {
		fmt.Fprintf(&b, "\n## %s\n", strings.TrimSuffix(group.Title, ":"))
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID {
				describe(&b, cmd)
			}
		}
	}
	return b.String()
}

func describe(b *strings.Builder, cmd *cobra.Command) {
	if cmd.Hidden {
		return
	}
	if !cmd.HasSubCommands() {
		fmt.Fprintf(b, "\n`%s`: %s.\n", strings.Replace(cmd.UseLine(), " [flags]", "", 1), cmd.Short)
		if flags := cmd.NonInheritedFlags().FlagUsages() + cmd.InheritedFlags().FlagUsages(); flags != "" {
			fmt.Fprintf(b, "\n```\n%s```\n", flags)
		}
	}
	for _, sub := range cmd.Commands() {
		describe(b, sub)
	}
}
