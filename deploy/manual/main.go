// Command manual writes jgm's man pages and shell completions into a folder.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"github.com/jobgpumonitor/jgm/internal/cli"
	"github.com/jobgpumonitor/jgm/internal/version"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual FOLDER")
	}
	if err := write(cli.Root(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(root *cobra.Command, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root.DisableAutoGenTag = true
	toMarkdown(root)
	return errors.Join(
		doc.GenManTree(root, &doc.GenManHeader{Source: "jgm " + version.Version, Manual: "jgm manual"}, dir),
		root.GenBashCompletionFileV2(filepath.Join(dir, "jgm"), true),
		root.GenZshCompletionFile(filepath.Join(dir, "_jgm")),
		root.GenFishCompletionFile(filepath.Join(dir, "jgm.fish"), true),
	)
}

var markup = regexp.MustCompile("[\\\\`*_<>\\[\\]~]")

func escape(text string) string { return markup.ReplaceAllString(text, `\$0`) }

// toMarkdown rewrites the help, which is plain text, as cobra's man pages take it.
func toMarkdown(cmd *cobra.Command) {
	paragraphs := strings.Split(cmd.Long, "\n\n")
	for i, text := range paragraphs {
		if strings.Contains("\n"+text, "\n  ") { // a table or an example keeps its lines
			paragraphs[i] = fmt.Sprintf("```\n%s\n```", text)
		} else {
			paragraphs[i] = escape(text)
		}
	}
	cmd.Long = strings.Join(paragraphs, "\n\n")
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		_, usage := pflag.UnquoteUsage(flag)
		flag.Usage = escape(usage)
	})
	for _, sub := range cmd.Commands() {
		toMarkdown(sub)
	}
}
