package wrapper

import (
	"os"
	"path/filepath"
	"strings"
)

// Git is the state of a checkout. What is not known is "".
type Git struct{ Commit, Branch string }

// findGit reads git's own files: the program costs more than all the rest of
// the start, and is missing in many containers.
func findGit(dir string) Git {
	for ; filepath.IsAbs(dir); dir = filepath.Dir(dir) {
		gitDir := filepath.Join(dir, ".git")
		if linked, ok := strings.CutPrefix(readText(gitDir), "gitdir: "); ok { // a worktree or submodule
			gitDir = resolve(dir, linked)
		}
		if head := readText(filepath.Join(gitDir, "HEAD")); head != "" {
			return readHead(gitDir, head)
		}
		if dir == "/" {
			break
		}
	}
	return Git{}
}

func readHead(gitDir, head string) Git {
	ref, symbolic := strings.CutPrefix(head, "ref: ")
	if !symbolic {
		return Git{Commit: head}
	}
	if ref == "refs/heads/.invalid" { // the reftable format, which only git reads
		return Git{}
	}
	common := resolve(gitDir, readText(filepath.Join(gitDir, "commondir")))
	g := Git{Branch: strings.TrimPrefix(ref, "refs/heads/"), Commit: readText(filepath.Join(common, ref))}
	if g.Commit == "" {
		for line := range strings.Lines(readText(filepath.Join(common, "packed-refs"))) {
			if commit, ok := strings.CutSuffix(strings.TrimSpace(line), " "+ref); ok {
				g.Commit = commit
			}
		}
	}
	return g
}

func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func readText(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}
