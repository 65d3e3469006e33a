package pool

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

const twoJobs = `{
  "command": "bash run.sh",
  "args": ["é $HOME", "it's"],
  "relative_path": "~/work/",
  "env": "torch"
}
{"command": "python", "n_submission": 3}
`

func readJobs(t *testing.T, text string) ([]Job, error) {
	path := filepath.Join(t.TempDir(), "jobs.json")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return ReadJobs(path)
}

func TestJobFilesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(twoJobs)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"plain":   twoJobs,
		"array":   "[" + strings.Replace(twoJobs, "}\n{", "},\n{", 1) + "]",
		"BOM":     "\ufeff" + twoJobs,
		"UTF-16":  utf16,
		"CRLF":    strings.ReplaceAll(twoJobs, "\n", "\r\n\r\n"),
		"case":    strings.ReplaceAll(twoJobs, "command", "Command"),
		"quoted":  strings.Replace(twoJobs, "3", `"3"`, 1),
		"float":   strings.Replace(twoJobs, "3", "3.0", 1),
		"null":    strings.Replace(twoJobs, `"python"`, `"python", "args": null, "env": null`, 1),
		"comment": strings.Replace(twoJobs, `"python"`, `"python", "comment": "try", "_old": {"args": [1]}`, 1),
	} {
		jobs, err := readJobs(t, text)
		require.NoError(t, err, name)
		require.Equal(t, []Job{
			{Command: "bash run.sh", Args: []string{"é $HOME", "it's"}, RelativePath: "~/work/", Env: "torch", Times: 1},
			{Command: "python", Times: 3},
		}, jobs, name)
	}
	jobs, err := readJobs(t, `{"command": "x", "args": [1e-4, 0.10, 12345678901234567890]}`)
	require.NoError(t, err)
	require.Equal(t, []string{"1e-4", "0.10", "12345678901234567890"}, jobs[0].Args)
}

func TestAMistakeNamesFileLineAndField(t *testing.T) {
	for _, row := range []struct{ from, to, want string }{
		{`"args"`, `"arg"`, `line 3, field "arg": unknown field; there are command, args,`},
		{`"it's"`, "\ntrue", `line 4, field "args": want a list of texts`},
		{`["é $HOME", "it's"]`, `"a b"`, `line 3, field "args": want a list of texts`},
		{`it's`, `\u0000`, `line 3, field "args": a command line cannot hold a NUL`},
		{`"torch"`, `{"A": "1"}`, `line 5, field "env": want text`},
		{`"torch"`, `'torch'`, `line 5, field "env": not JSON: use straight double quotes`},
		{`"torch"`, `"torch",`, `line 6, after field "env": not JSON: unexpected }; is there a comma too many`},
		{`"torch"`, `"torch" // gpu`, `line 5, after field "env": not JSON: it has no comments`},
		{`"torch"`, `"torch", "ENV": "jax"`, `line 5, field "ENV": given twice`},
		{`work/",`, `work/"`, `line 5, after field "relative_path": not JSON`},
		{"}\n{", "},\n{", `line 6: not JSON: a comma too many`},
		{`"command": "python", `, ``, `line 7, field "command": missing`},
		{`"python"`, `" "`, `line 7, field "command": is empty`},
		{"bash run", "bash\u00a0run", `line 2, field "command": has a non-breaking space`},
		{`3}`, `-1}`, `line 7, field "n_submission": want a whole number from 0 to 10000`},
		{`3}`, `1e99}`, `line 7, field "n_submission": want a whole number`},
		{`3}`, `2.5}`, `line 7, field "n_submission": want a whole number`},
		{`3}`, `10000}`, `10001 jobs, and one submission holds at most 10000`},
		{"3}\n", `3`, `line 7, after field "n_submission": the file ends before`},
		{`é`, "\xe9", `line 3: not UTF-8`},
		{twoJobs, "```json\n" + twoJobs + "```", "line 1: not JSON: remove the ```"},
		{twoJobs, `"python"`, `line 1: want an object`},
		{twoJobs, strings.Repeat("[", 1e6), `line 1: want an object`},
		{twoJobs, strings.Repeat(" ", maxFileSize+1), `larger than 16 MiB`},
		{twoJobs, "\n", `no jobs`},
	} {
		_, err := readJobs(t, strings.Replace(twoJobs, row.from, row.to, 1))
		require.ErrorContains(t, err, "jobs.json: "+row.want)
	}
}

func TestNodeFiles(t *testing.T) {
	nodes, err := parseNodes([]byte(`{"name": "a", "env": "torch"}{"name": " me@b "}`))
	require.NoError(t, err)
	require.Equal(t, []Node{{"a", "torch"}, {"me@b", ""}}, nodes)
	for text, want := range map[string]string{
		`{"name": "a"} {"name": "a"}`: `line 1, field "name": "a" is listed twice`,
		`{"name": "-oBatchMode=no"}`:  "is not a host name",
		`{"name": "a b"}`:             "is not a host name",
		`{"name": null}`:              "is not a host name",
		"\n{\n\"env\": \"x\"}":        `line 2, field "name": missing`,
		`[]`:                          "no nodes",
	} {
		_, err := parseNodes([]byte(text))
		require.ErrorContains(t, err, want)
	}
}

func TestAnyJobSurvivesItsFile(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[^\x00]*`)
		job := Job{
			Command: "x", Args: rapid.SliceOfN(text, 1, 5).Draw(t, "args"),
			RelativePath: text.Draw(t, "path"), Times: rapid.IntRange(1, 100).Draw(t, "times"),
		}
		source, err := json.MarshalIndent(job, "", " ")
		require.NoError(t, err)
		jobs, err := parseJobs(append(source, source...))
		require.NoError(t, err)
		require.Equal(t, []Job{job, job}, jobs)
	})
}

func FuzzFiles(f *testing.F) {
	f.Add([]byte(twoJobs))
	f.Add([]byte(`[{"name": "a", "env": null, "_": [{}]}, {"name": "b"}]`))
	f.Fuzz(func(t *testing.T, source []byte) {
		if jobs, err := parseJobs(source); err == nil {
			for _, job := range jobs {
				require.NotEmpty(t, job.argv())
				require.NotEmpty(t, job.name())
			}
		}
		nodes, err := parseNodes(source)
		require.True(t, err != nil || len(nodes) > 0 && nodes[0].Name[0] != '-')
	})
}
