# shellcheck shell=sh disable=SC2015
# Runs on the node, under any POSIX sh: starts `jgm serve $1`, and first asks
# for a copy of the caller's jgm, release $2, if no jgm here knows that service.
# Every way out has status 0, as Slurm keeps the worst status of a job's steps.
service=$1
copy=${XDG_CACHE_HOME:-$HOME/.cache}/jgm/$2

say() { echo "@jgm@ $*"; }
fail() {
	rm -f "$part"
	say "failed $*"
	exit 0
}

serve() {
	for jgm in "$(command -v jgm)" "$HOME/.local/bin/jgm" "$copy/jgm"; do
		if "$jgm" serve --check "$service" </dev/null >/dev/null 2>&1; then
			say "ready $jgm"
			exec "$jgm" serve "$service"
		fi
	done
}

part=
trap 'fail interrupted' HUP TERM
serve
say "missing $(uname -sm)"
read -r _ || exit 0
serve # a node that shares this home may have been given the copy meanwhile

umask=$(umask)
umask 077
mkdir -p "$copy" && part=$(mktemp "$copy/part.XXXXXX") || fail "cannot write $copy; install jgm there"
umask "$umask"
while say next && read -r name size && [ "$name" != end ]; do
	say send
	head -c "$size" >"$part" && [ $(($(wc -c <"$part"))) = "$size" ] || fail "cannot write $copy/$name; is the disk full?"
	chmod 700 "$part"
	# Replacing a program on NFS kills the jobs that run it on other nodes.
	ln "$part" "$copy/$name" 2>/dev/null || [ -e "$copy/$name" ] || mv "$part" "$copy/$name"
	rm -f "$part"
done
serve
fail "$copy/jgm does not run; install jgm there"
