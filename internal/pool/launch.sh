# shellcheck shell=bash
# Starts a pool job on its node. The arguments are the directory, the conda
# environment, a count, that many words for env that end in `jgm run --`, and
# the job's command. The variables are set last, so that nothing undoes them.
jgm_dir=$1 jgm_env=$2
jgm_run=("${@:4:$3}")
jgm_job=("${@:$3+4}")
set --

jgm_start() { exec /usr/bin/env -u CUDA_VISIBLE_DEVICES "${jgm_run[@]}" "$@"; }

# A job that cannot be set up is still a run, so that `jgm show` says why.
# shellcheck disable=SC2016
jgm_fail() { jgm_start /bin/sh -c 'printf "%s\n" "$0" >&2; exit 1' "jgm pool: $1"; }

# Most .bashrc files return before their conda lines unless a person is typing.
jgm_activate() {
	local conda roots=()
	[[ $(type -t conda) == function ]] && conda activate "$jgm_env" && return
	[[ -r ~/.conda/environments.txt ]] && mapfile -t roots <~/.conda/environments.txt
	roots+=(~/miniforge3 ~/miniconda3 ~/anaconda3 ~/mambaforge /opt/conda)
	for conda in "${CONDA_EXE-}" "$(type -P conda)" "${roots[@]/%//bin/conda}"; do
		[[ -x $conda ]] && eval "$("$conda" shell.bash hook)" && conda activate "$jgm_env" && return
	done
	for conda in "${MAMBA_EXE-}" "$(type -P micromamba)" ~/.local/bin/micromamba; do
		[[ -x $conda ]] && eval "$("$conda" shell hook --shell bash)" && "${conda##*/}" activate "$jgm_env" && return
	done
	return 1
}

# shellcheck source=/dev/null
[[ -r ~/.bashrc ]] && . ~/.bashrc
set +eu
builtin cd -- "$jgm_dir" || jgm_fail "cannot enter $jgm_dir on $HOSTNAME; check relative_path"
[[ -z $jgm_env ]] || jgm_activate || jgm_fail "cannot activate the conda environment $jgm_env on $HOSTNAME; check env"
jgm_start "${jgm_job[@]}"
