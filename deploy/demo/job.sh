#!/bin/sh
# The demo's job on a machine without Python: it counts primes and reports as it goes.
set -eu

bin/jgm emit stage name=count
for round in $(seq 15); do
	primes=$(seq 2 $((round * 50000)) | factor | grep -c '^[0-9]*: [0-9]*$')
	echo "$primes primes up to $((round * 50000))"
	bin/jgm emit values primes="$primes" step="$round"
	bin/jgm emit progress name=count n="$round" total=15
	sleep 1
done
