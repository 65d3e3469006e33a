//go:build dist

package dist

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/build"
)

func TestEveryFileHasItsChecksum(t *testing.T) {
	u := newUser(t)
	assert.Equal(t, u.sh(`ls "$1" | grep -v SHA256SUMS | sort`, folder), u.sh(`cd "$1"; sha256sum -c SHA256SUMS | cut -d: -f1 | sort`, folder))
}

func TestTheProgramsOfEachArchitecture(t *testing.T) {
	t.Parallel()
	for arch, kind := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		t.Run(arch, func(t *testing.T) {
			u := newUser(t)
			if found, _ := filepath.Glob(filepath.Join(folder, "*-"+arch)); len(found) == 0 {
				t.Skip("it is not among ARCHES")
			}
			u.sh(`for archive in "$1"/*-"$2".tar.gz; do tar -xzf "$archive" --strip-components=1; done`, folder, arch)
			for name := range strings.FieldsSeq(u.sh("ls bin")) {
				program, err := elf.Open(filepath.Join(u.home, "bin", name))
				require.NoError(t, err)
				defer program.Close()
				assert.Equal(t, kind, program.Machine, name)
				if name == "jgm-nvml" {
					checkRunsOnOldGlibc(t, program)
				} else {
					assert.Nil(t, program.Section(".dynamic"), "%s is static", name)
				}
			}
			if arch != runtime.GOARCH {
				qemu := need(t, "qemu-"+machines[arch])
				assert.Contains(t, u.sh(`"$1" bin/jgm run -- sh -c 'exit 3' || "$1" bin/jgm show --json`, qemu), `"exit_code": 3`)
				u.sh(`JGM_STATE_DIR=$PWD "$1" bin/jgm-collector validate --config share/jgm/collector/site.yaml`, qemu)
			}
		})
	}
}

func checkRunsOnOldGlibc(t *testing.T, program *elf.File) {
	symbols, err := program.ImportedSymbols()
	require.NoError(t, err)
	require.NotEmpty(t, symbols)
	for _, symbol := range symbols {
		if version, ok := strings.CutPrefix(symbol.Version, "GLIBC_2."); ok {
			minor, err := strconv.Atoi(strings.Split(version, ".")[0])
			require.NoError(t, err)
			assert.LessOrEqual(t, minor, 17, symbol.Name)
		}
	}
	flags, err := program.DynValue(elf.DT_FLAGS)
	require.NoError(t, err)
	for _, flag := range flags {
		assert.Zero(t, elf.DynFlag(flag)&elf.DF_BIND_NOW, "a symbol that the driver lacks would stop it")
	}
}

func TestJgmStartsUnderTheDocumentedLimitOfAddressSpace(t *testing.T) {
	u := newUser(t)
	assert.Equal(t, "ran\n", u.sh(`ulimit -v $((800 * 1024)); "$1"/bin/jgm run -- echo ran`, u.unpack("jgm")))
}

func TestCompletionsAndManPages(t *testing.T) {
	t.Parallel()
	for program, script := range map[string]string{
		"man": `man jgm-run | grep -o -- --no-console`,
		"bash": `_get_comp_words_by_ref() { cur=--no-con; words=(jgm run --no-con); cword=2; }; compopt() { :; }
			set +e; . opt/share/bash-completion/completions/jgm; __start_jgm; echo "${COMPREPLY[@]}"`,
		"fish": `XDG_DATA_DIRS=$PWD/opt/share fish -c 'complete -C "jgm run --no-con"'`,
		"zsh":  `zsh -fc 'fpath+=($PWD/opt/share/zsh/site-functions); autoload compinit; compinit -uD; [[ $_comps[jgm] = _jgm ]]' && jgm __complete run --no-con`,
	} {
		t.Run(program, func(t *testing.T) {
			u := newUser(t)
			need(t, program)
			assert.Contains(t, u.sh(`PATH=$1/bin:$PATH; `+script, u.unpack("jgm")), "--no-console")
		})
	}
}

func TestLmodLoadsTheModuleWhereverItIsUnpacked(t *testing.T) {
	u := newUser(t)
	lmod, prefix := need(t, "/usr/share/lmod/lmod/libexec/lmod"), u.unpack("jgm")
	found := u.sh(`export MODULEPATH=$2/share/jgm/modulefiles
		eval "$("$1" bash load jgm)"; command -v jgm; eval "$("$1" bash unload jgm)"; echo "$PATH"`, lmod, prefix)
	assert.Equal(t, prefix+"/bin/jgm\n/usr/bin:/bin\n", found)
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	u := newUser(t)
	analyze, prefix := need(t, "systemd-analyze"), u.unpack("jgm-collector")
	assert.Empty(t, u.sh(`cd "$2"/lib/systemd/system; sed -i "s|/usr/bin|$2/bin|" *.service
		for unit in *.service; do "$1" security --offline=true --threshold=40 "$PWD/$unit" >&2; done
		install -Dm644 -t jgm-collector.service.d "$2"/share/jgm/systemd/setuid-clients.conf
		"$1" verify --man=no "$PWD"/*.service 2>&1`, analyze, prefix))
}

func TestTheDocumentedLinesBuildAnotherCollector(t *testing.T) {
	u := newUser(t).withGo()
	page, err := os.ReadFile(filepath.Join(build.Root(t), "docs/install.md"))
	require.NoError(t, err)
	_, lines, _ := strings.Cut(string(page), "```yaml\n")
	lines, _, _ = strings.Cut(lines, "```")
	config := "dist: {name: own, output_path: own}\n" + strings.ReplaceAll(lines, "/path/to/jgm", build.Root(t))
	components := u.sh(`echo "$2" >own.yaml; "$1" --config own.yaml --skip-compilation
		go -C own run -trimpath . components`, build.Make(t, "_build/bin/builder"), config)
	for _, name := range []string{"jgm_file", "jgm_notify", "file_storage"} {
		assert.Contains(t, components, "name: "+name)
	}
}
